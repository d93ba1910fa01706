"""Reading a torchvision transform, v1 or v2, as steps for the kernels.

Only torchvision's own classes are read: a subclass, hooks or replaced code might do anything. Whatever torchvision
would reject is left unfused too, so that the user meets torchvision's own error.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from loaderbench.randomness import derive
from loaderbench.transforms import policy
from loaderbench.transforms.choice import Choice
from loaderbench.transforms.colour import Gray, GrayChannels, Jitter
from loaderbench.transforms.compose import COMPOSITIONS, flatten, parts
from loaderbench.transforms.erase import Erase
from loaderbench.transforms.guard import Guard
from loaderbench.transforms.image_spec import ImageSpec, UnfusedError
from loaderbench.transforms.kernels import resize as filters
from loaderbench.transforms.kernels.window import BORDERS
from loaderbench.transforms.library_code import untouched, watch_transform
from loaderbench.transforms.output_format import DTYPES
from loaderbench.transforms.plan import Stages, Step
from loaderbench.transforms.resize import Resize, ResizedCrop
from loaderbench.transforms.stage import Stage
from loaderbench.transforms.warp import RandomWarp
from loaderbench.transforms.window import Border, Crop, Flip, Scale

Translation = tuple[list[Step], ImageSpec]
Reader = Callable[[Any, ImageSpec, int], Translation]
_READERS: dict[type, Reader] = {}


def watch(transform: Any, guard: Guard) -> None:
    """Guard all that a transform's flattening and translation depend on."""
    if not known(transform) and type(transform) not in (*COMPOSITIONS, v2.MixUp, v2.CutMix):
        return
    watch_transform(transform, guard)
    held = getattr(transform, "transforms", ())
    if isinstance(held, torch.nn.Module):
        guard.watch_contents(vars(held))
    for part in (parts(transform) or ()) if type(transform) in COMPOSITIONS else held:
        watch(part, guard)


def translate(transform: Any, form: ImageSpec | None, stream: int) -> Translation:
    """The steps of one transform on images of `form`, and the form of its results. Raises UnfusedError."""
    _need(known(transform), "it has no fast form")
    _need(untouched(transform), "it has hooks or replaced code")
    if form is None or form.dtype not in ("uint8", "float32"):
        raise UnfusedError("its input is not a uint8 or float32 image of 1, 3 or 4 channels")
    steps, result = _READERS[type(transform)](transform, form, stream)
    for step in steps:
        if isinstance(step, Stage):
            step.check(form)
    return steps, result


def known(transform: Any) -> bool:
    return type(transform) in _READERS


def _reads(*names: str) -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        for kind in (getattr(api, name, None) for api in (v1, v2) for name in names):
            if isinstance(kind, type) and kind.__module__.startswith("torchvision.") and kind.__name__ in names:
                _READERS[kind] = reader
        return reader

    return register


def _need(condition: Any, reason: str) -> None:
    if not condition:
        raise UnfusedError(reason)


def _is_v2(transform: Any) -> bool:
    return isinstance(transform, v2.Transform)


def _pair(values: Any) -> tuple[float, float]:
    return float(values[0]), float(values[1])


def _size(size: Any) -> tuple[int, int]:
    _need(all(side == int(side) for side in size), f"{size} is not a size in pixels")
    return int(size[0]), int(size[1])


@_reads("ToTensor", "PILToTensor")
def _to_tensor(t: Any, form: ImageSpec, stream: int) -> Translation:
    if not form.pil:
        _need(_is_v2(t), "its input is already a tensor")
        return [], form
    if type(t).__name__ == "PILToTensor":
        return [], replace(form, kind=torch.Tensor)
    _need(torch.get_default_dtype() == torch.float32, "torch's default dtype is not float32")
    return [Scale(1 / 255)], ImageSpec(torch.Tensor, "float32", form.channels)


@_reads("ToImage")
def _to_image(t: Any, form: ImageSpec, stream: int) -> Translation:
    return [], replace(form, kind=tv_tensors.Image)


@_reads("ToPureTensor")
def _to_pure_tensor(t: Any, form: ImageSpec, stream: int) -> Translation:
    return [], form if form.pil else replace(form, kind=torch.Tensor)


@_reads("ToDtype", "ConvertImageDtype")
def _to_dtype(t: Any, form: ImageSpec, stream: int) -> Translation:
    _need(not form.pil, "its input is a PIL image")
    _need(not isinstance(t.dtype, dict), "its dtype depends on the input's type")
    dtype = DTYPES.get(t.dtype)
    if dtype == form.dtype:
        return [], form
    if dtype is None or dtype == "uint8":
        raise UnfusedError(f"there is no kernel from {form.dtype} to {t.dtype}")
    return [Scale(1 / 255 if form.dtype == "uint8" and getattr(t, "scale", True) else 1.0)], replace(form, dtype=dtype)


@_reads("Normalize")
def _normalize(t: Any, form: ImageSpec, stream: int) -> Translation:
    _need(form.dtype == "float32", "its input is not a float tensor")
    given = [torch.as_tensor(values, dtype=torch.float64) for values in (t.mean, t.std)]
    _need(all(values.shape[1:] in ((), (1, 1)) for values in given), "it has a mean or deviation for each pixel")
    mean, std = (np.array(form.colour(values.flatten().tolist())) for values in given)
    _need(std.all(), "a deviation is zero")
    return [Scale(1 / std, -mean / std)], form


@_reads("RandomHorizontalFlip", "RandomVerticalFlip")
def _flip(t: Any, form: ImageSpec, stream: int) -> Translation:
    return [Flip(stream, type(t).__name__ == "RandomVerticalFlip", t.p)], form


def _border(t: Any, form: ImageSpec) -> Border:
    _need(t.padding_mode in BORDERS, f"{t.padding_mode!r} is not a padding mode")
    return Border(BORDERS.index(t.padding_mode), form.colour(t.fill if t.padding_mode == "constant" else 0))


def _padding(t: Any) -> tuple[int, int, int, int]:
    sides = np.atleast_1d(0 if t.padding is None else t.padding)
    _need(sides.dtype.kind == "i" and len(sides) in (1, 2, 4), f"{t.padding} is not a padding in pixels")
    _need(sides.min() >= 0 or t.padding_mode == "constant", "it crops before it repeats the edge")
    left, top, right, bottom = np.resize(sides, 4).tolist()
    return left, top, right, bottom


@_reads("Pad")
def _pad(t: Any, form: ImageSpec, stream: int) -> Translation:
    return [Crop(stream, None, _border(t, form), _padding(t))], form


@_reads("RandomCrop")
def _random_crop(t: Any, form: ImageSpec, stream: int) -> Translation:
    padding = _padding(t)
    if _is_v2(t):  # it keeps left, right, top, bottom
        padding = padding[0], padding[2], padding[1], padding[3]
    border = _border(t, form) if any(padding) or t.pad_if_needed else None
    crop = Crop(stream, _size(t.size), border, padding, t.pad_if_needed)
    in_one_go = t.padding_mode in ("constant", "edge") or _is_v2(t)
    if t.pad_if_needed and any(padding) and not (in_one_go and min(padding) >= 0):
        _need(min(padding) >= 0, "it both crops and pads by its padding")
        return [Crop(stream, None, border, padding), replace(crop, padding=(0, 0, 0, 0))], form
    return [crop], form


@_reads("CenterCrop")
def _center_crop(t: Any, form: ImageSpec, stream: int) -> Translation:
    return [Crop(stream, _size(t.size), Border(0, form.colour(0)), centred=True)], form


def _interpolation(t: Any, form: ImageSpec) -> str:
    name = getattr(t.interpolation, "value", t.interpolation)
    name = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}.get(name, name)  # Pillow's numbers
    _need(not (form.pil and form.channels == 4) or "nearest" in str(name), "Pillow weights RGBA colours by their alpha")
    return name


def _filter(t: Any, form: ImageSpec) -> int:
    name = _interpolation(t, form)
    methods = {"bilinear": filters.BILINEAR, "bicubic": filters.BICUBIC}
    if form.pil:
        methods |= {"lanczos": filters.LANCZOS, "nearest": filters.PIL_NEAREST, "nearest-exact": filters.PIL_NEAREST}
    else:
        if not t.antialias:
            methods = {"bilinear": filters.ALIASED_BILINEAR}
        elif form.dtype == "uint8" and not _is_v2(t):  # v1 does not clip the overshoot between the two passes
            del methods["bicubic"]
        methods |= {"nearest": filters.TORCH_NEAREST, "nearest-exact": filters.TORCH_NEAREST_EXACT}
    _need(name in methods, f"there is no {name} kernel for this input")
    return methods[name]


@_reads("Resize")
def _resize(t: Any, form: ImageSpec, stream: int) -> Translation:
    size = () if t.size is None else tuple(np.atleast_1d(t.size).tolist())
    _need(t.max_size is None or not size or (len(size) == 1 and t.max_size > size[0]), "its max_size is not valid")
    return [Resize(form.pil, _filter(t, form), size, t.max_size)], form


@_reads("RandomResizedCrop")
def _resized_crop(t: Any, form: ImageSpec, stream: int) -> Translation:
    scale, ratio = _pair(t.scale), _pair(t.ratio)
    return [ResizedCrop(form.pil, _filter(t, form), _size(t.size), stream=stream, scale=scale, ratio=ratio)], form


def _sampling(t: Any, form: ImageSpec) -> dict[str, Any]:
    name = _interpolation(t, form)
    _need(name in ("nearest", "bilinear"), f"there is no {name} kernel for warps")
    return {"pil": form.pil, "bilinear": name == "bilinear", "fill": form.colour(t.fill), "masked": t.fill is not None}


@_reads("RandomRotation", "RandomAffine")
def _warp(t: Any, form: ImageSpec, stream: int) -> Translation:
    centre = None if t.center is None else _pair(t.center)
    warp = RandomWarp(**_sampling(t, form), stream=stream, degrees=_pair(t.degrees), direction=1, centre=centre)
    if type(t).__name__ == "RandomRotation":
        turns_exactly = centre is None and (form.pil or _is_v2(t))
        return [replace(warp, direction=-1, expand=t.expand, turns_exactly=turns_exactly)], form
    shear: Any = (*(t.shear or ()), 0.0, 0.0, 0.0, 0.0)[:4]
    return [replace(warp, translate=_pair(t.translate or (0, 0)), scale=_pair(t.scale or (1, 1)), shear=shear)], form


@_reads("ColorJitter")
def _jitter(t: Any, form: ImageSpec, stream: int) -> Translation:
    _need(form.channels != 4 or (form.pil and t.hue is None), "it does not keep a fourth channel")
    return [Jitter(form.pil, stream, (t.brightness, t.contrast, t.saturation, t.hue))], form


@_reads("Grayscale", "RandomGrayscale")
def _gray(t: Any, form: ImageSpec, stream: int) -> Translation:
    channels = getattr(t, "num_output_channels", form.channels)
    _need(channels in (1, 3) and (form.pil or form.channels != 4), "it takes and gives 1 or 3 channels")
    if form.channels == 1 and not (form.pil or _is_v2(t)):  # the first API never adds channels to a tensor
        channels = 1
    if channels != form.channels:
        return [GrayChannels(form.pil, channels)], replace(form, channels=channels)
    return [] if channels == 1 else [Gray(form.pil, stream, getattr(t, "p", 1.0))], form


@_reads("RandomErasing")
def _erase(t: Any, form: ImageSpec, stream: int) -> Translation:
    noisy = t.value is None or isinstance(t.value, str)
    _need(not form.pil or _is_v2(t), "its input is a PIL image")
    _need(not noisy or form.dtype == "float32", "its noise is not uint8")
    return [Erase(stream, t.p, _pair(t.scale), _pair(t.ratio), None if noisy else form.colour(t.value))], form


@_reads("TrivialAugmentWide", "RandAugment")
def _policy(t: Any, form: ImageSpec, stream: int) -> Translation:
    _need(form.dtype == "uint8" and form.channels != 4, "its kernels take uint8 images of 1 or 3 channels")
    bins, strength = t.num_magnitude_bins, getattr(t, "magnitude", None)

    def space(height: int, width: int) -> dict[str, Any]:
        if _is_v2(t):
            return {name: levels(bins, height, width) for name, (levels, _) in t._AUGMENTATION_SPACE.items()}
        size = [] if strength is None else [(height, width)]
        return {name: levels for name, (levels, _) in t._augmentation_space(bins, *size).items()}

    _need(set(space(1, 1)) == set(policy.OPERATIONS), "its operations are not the usual ones")
    _need(strength is None or 0 <= strength < bins, "its magnitude is not one of its bins")
    magnitudes = policy.magnitudes_of(space, bins, full=1.0 if _is_v2(t) else 255.0, pil=form.pil)
    steps: list[Step] = []
    for at in range(getattr(t, "num_ops", 1)):
        one = policy.Round(derive(stream, at), magnitudes, strength)
        steps += [policy.PolicyWarp(**_sampling(t, form), round=one)]
        steps += [policy.PolicyColour(form.pil, one), policy.PolicyTone(form.pil, one)]
    return steps, form


@_reads("RandomApply", "RandomChoice")
def _choice(t: Any, form: ImageSpec, stream: int) -> Translation:
    if type(t).__name__ == "RandomApply":
        branches, weights = [[leaf for part in t.transforms for leaf in flatten(part)], []], (t.p, 1 - t.p)
    else:
        branches, weights = [flatten(part) for part in t.transforms], tuple(t.p or [1] * len(t.transforms))
    plans = []
    for number, branch in enumerate(branches):
        steps, result = [], form
        for at, inner in enumerate(branch):
            try:
                more, result = translate(inner, result, derive(stream, number, at))
            except UnfusedError as reason:
                raise UnfusedError(f"it holds {type(inner).__name__}, and {reason}") from None
            steps += more
        _need(result == form, "a branch changes the image's type or channels")
        plans.append(Stages(steps, form, owned=True))
    return [Choice(stream, tuple(plans), weights)], form
