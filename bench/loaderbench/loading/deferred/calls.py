"""Hooks on the calls of transforms, wherever users' code holds them."""

import math
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from loaderbench.loading.deferred.built import is_quicker_unplanned
from loaderbench.loading.deferred.images import DeferredImage
from loaderbench.loading.deferred.opening import from_array, is_borrowed
from loaderbench.loading.deferred.pending import Pending, Source, Streams
from loaderbench.loading.deferred.programs import Program, Run, program_of
from loaderbench.loading.deferred.recording import (
    CONTINUING,
    LOCAL,
    READS,
    STARTING,
    Deferred,
    Notes,
    Recording,
    need_pixels,
    unrecorded,
)
from loaderbench.loading.deferred.tensors import DeferredTensor, DeferredTvImage, deferred, waiting
from loaderbench.torch_internals import tree_flatten, tree_unflatten, without_subclass_dispatch
from loaderbench.transforms.compose import COMPOSITIONS, flatten
from loaderbench.transforms.image_spec import describe
from loaderbench.transforms.translate import count_known, known, known_classes

MayDraw = Callable[[], bool]
# Called by themselves on a real image, only these are worth the copy of its pixels.
_STARTERS = ("Resize", "RandomResizedCrop", "ToTensor", "PILToTensor", "ToImage", "ToPILImage")
_TO_PIL = (v1.ToPILImage, v2.ToPILImage)
_TAKE_ARRAYS = (v1.ToTensor, v2.ToTensor, v2.ToImage, *_TO_PIL)
# These leave masks, boxes and keypoints alone.
_IMAGE_ONLY = {
    *("ColorJitter", "Grayscale", "RandomGrayscale", "GaussianBlur", "RandomSolarize", "RandomPosterize"),
    *("RandomEqualize", "RandomAutocontrast", "RandomAdjustSharpness", "RandomInvert"),
    *("ToImage", "ToDtype", "Normalize"),
}
_CROPS = (v1.RandomCrop, v1.CenterCrop, v2.RandomCrop, v2.CenterCrop)
_RESIZES = (v1.Resize, v2.Resize)
_RESIZED_CROPS = (v1.RandomResizedCrop, v2.RandomResizedCrop)
_NEAREST = (v1.InterpolationMode.NEAREST, v1.InterpolationMode.NEAREST_EXACT, "nearest", "nearest-exact")
_LEAST_SPARED_PIXELS = 128 * 128
_LEAST_COPIED_SHARE = 0.1  # of a PIL image's area: Pillow resizes less in the time that it takes to hand out the whole
_MOST_SMALL_VALUES = 3 * 48 * 48
_IMAGES = (Image.Image, torch.Tensor, np.ndarray)
_CHANGED_AS_IMAGES = (Image.Image, tv_tensors.Image, tv_tensors.Video, np.ndarray)
_hooked: set[type] = set()
_hooked_at = (0, 0)  # the numbers of modules and of fast forms


def hook_known_classes() -> None:
    """A library such as timm may be imported, and a fast form registered, at any time."""
    global _hooked_at
    now = len(sys.modules), count_known()
    if now == _hooked_at:
        return
    _hooked_at = now
    for kind in {*COMPOSITIONS, *known_classes()} - _hooked:
        _hooked.add(kind)
        if kind.__call__ is torch.nn.Module.__call__ and issubclass(kind, v2.Transform):
            continue
        starts = kind in COMPOSITIONS or kind.__name__ in _STARTERS
        (STARTING if starts and kind is not torch.nn.Sequential else CONTINUING).add(kind, "__call__", _call)


def _call(original: Callable[..., Any], transform: Any, /, *inputs: Any, **options: Any) -> Any:
    recording = LOCAL.recording
    kind = type(transform)
    if recording is None or options or kind not in _hooked or original is not kind.__call__:
        return original(transform, *inputs, **options)
    image = inputs[0] if len(inputs) == 1 else None
    if not isinstance(image, Deferred):
        if not isinstance(image, _IMAGES):
            return _on_several(original, recording, transform, inputs)
        if kind is torch.nn.Sequential or not (kind in COMPOSITIONS or kind.__name__ in _STARTERS):
            return original(transform, image)
    if is_quicker_unplanned(transform, image):
        if not recording.may_defer(sys._getframe(1)):
            need_pixels(image)
        return original(transform, image)  # the functions that it calls are still deferred
    program = program_of(recording, transform)
    if program.is_opaque or (program.length == 1 and not isinstance(image, Deferred) and _is_small(image)):
        return original(transform, image)
    if not recording.may_defer(sys._getframe(1)):
        need_pixels(image)
        return original(transform, image)
    if len(program.runs) == 1 and program.runs[0].steps:
        return _fused(recording, program.runs[0], image, recording.may_draw, Streams())
    return run_program(recording, program, image, recording.may_draw, Streams())


def run_program(recording: Recording, program: Program, image: Any, may_draw: MayDraw, streams: Streams) -> Any:
    done = 0
    for run in program.runs:
        if done and program.guard is not None and program.guard.data_changed():  # by the step just before
            for transform in flatten(program.transform)[done:]:
                image = transform(image)
            break
        if run.steps:
            image = _fused(recording, run, image, may_draw, streams)
        else:
            for transform in run.transforms:
                if run.asks_class:
                    need_pixels(image)
                image = transform(image) if recording.notes is None else _noted(recording.notes, transform, image)
            streams.skipped += len(run.transforms)
        done += len(run.transforms)
    return image


def _noted(notes: Notes, transform: Any, image: Any) -> Any:
    """Call a step that the kernels do not know. What it calls in turn may still be deferred."""
    first = len(notes)
    result = transform(image)
    inner = notes[first:]
    name = getattr(transform, "__name__", type(transform).__name__)
    reads = [line for line, reason in inner if reason == READS]
    reason = "it has hooks or replaced code" if known(transform) else "it has no fast form"
    if reads and type(transform).__module__.startswith("torchvision."):
        notes[first:] = [(name, reason)]
    elif reads:
        notes[first:] = [
            (name, f"{reason}, and reads the pixels at {line}") if why == READS else (line, why) for line, why in inner
        ]
    elif not inner:
        notes.append((name, None if isinstance(result, Deferred) else reason))
    return result


def _fused(recording: Recording, run: Run, image: Any, may_draw: MayDraw, streams: Streams) -> Any:
    at = 0
    while at < len(run.steps):
        pending = _input(recording, run, at, image) if may_draw() else None
        if pending is not None:
            converted = type(image) is np.ndarray and type(run.transforms[at]) in _TO_PIL  # `pending` is its result
            streams.skipped += converted
            pending, count = recording.transformed(pending, run.steps[at + converted :], streams)
            if count or converted:
                image = deferred(recording, recording.detached(pending), image)
                at += converted + count
        if at < len(run.steps):
            image = _by_its_own_code(recording, run.transforms[at], image, is_noted=pending is not None)
            streams.skipped += 1
            at += 1
    return image


def _by_its_own_code(recording: Recording, transform: Any, image: Any, is_noted: bool) -> Any:
    notes = recording.notes
    first = len(notes or ())
    result = type(transform).__call__(transform, image)
    if notes is not None and is_noted:
        del notes[first:]
    elif notes is not None and len(notes) == first and not isinstance(result, Deferred):
        notes.append((type(transform).__name__, "its input is not an image that the kernels may take"))
    return result


def _input(recording: Recording, run: Run, at: int, image: Any) -> Pending | None:
    """The image that the run's steps from `at` on are to be recorded for."""
    if isinstance(image, DeferredImage):
        return None if image.pending.source.is_palette else image.plain()
    if isinstance(image, torch.Tensor):
        if run.in_place:
            return None
        if isinstance(image, DeferredTensor):
            return waiting(image)
    elif type(image) is np.ndarray:
        first = run.transforms[at]
        takes = type(first) in _TAKE_ARRAYS and getattr(first, "mode", None) is None
        return from_array(recording, image, borrows=True) if takes else None
    return None if _cuts_a_patch(run.transforms[at], image) else copied(recording, image)


def _is_small(image: Image.Image | torch.Tensor | np.ndarray) -> bool:
    """One step takes less time on it than recording that step does."""
    return math.prod(image.size if isinstance(image, Image.Image) else image.shape) <= _MOST_SMALL_VALUES


def _cuts_a_patch(transform: Any, image: Any) -> bool:
    """Whether it reads so little of a real image that a copy of the whole would cost more than the kernels save."""
    if not isinstance(image, Image.Image | torch.Tensor):
        return False
    pixels = math.prod(image.size if isinstance(image, Image.Image) else image.shape[-2:])
    if pixels <= _LEAST_SPARED_PIXELS:
        return False
    kind = type(transform)
    if isinstance(image, Image.Image) and kind in _RESIZED_CROPS:
        return bool(np.mean(transform.scale) < _LEAST_COPIED_SHARE)
    skips = isinstance(image, Image.Image) and kind in _RESIZES and transform.interpolation in _NEAREST
    if not (kind in _CROPS or (skips and transform.size)):
        return False
    return pixels > _LEAST_SPARED_PIXELS + 2 * int(np.max(transform.size)) ** 2


def copied(recording: Recording, image: Any) -> Pending | None:
    """A real image's pixels, as they are now. Those of a large tensor are borrowed, and have to be `detached`."""
    description = describe(image)
    if description is None:
        return None
    spec = description[0]
    with without_subclass_dispatch():
        borrows = not spec.pil and is_borrowed(pixels := image.numpy())
    if not borrows:
        pixels = unrecorded(spec.pixels, image)
    size = pixels.shape[1], pixels.shape[2]
    laid_out = pixels.transpose(1, 2, 0) if spec.pil else pixels
    source = Source(recording.batch, recording.place, laid_out, None, size, is_borrowed=borrows)
    return recording.start(source, spec.kind, spec.dtype, spec.channels)


def _on_several(original: Callable[..., Any], recording: Recording, transform: Any, inputs: tuple[Any, ...]) -> Any:
    """A v2 transform that changes nothing in a sample but its one image is recorded for that image."""
    if not isinstance(transform, v2.Transform) or not inputs:
        return original(transform, *inputs)
    only_numbers = isinstance(inputs[0], Deferred) and all(type(other) in (int, float, str) for other in inputs[1:])
    if only_numbers and type(transform) not in COMPOSITIONS:
        return transform(inputs[0]), *inputs[1:]
    if not _is_image_only(transform):
        return original(transform, *inputs)
    is_flat = len(inputs) > 1 and all(isinstance(one, _IMAGES) for one in inputs)
    leaves, structure = (list(inputs), None) if is_flat else tree_flatten(inputs if len(inputs) > 1 else inputs[0])
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, _CHANGED_AS_IMAGES)]
    if len(places) != 1 or not isinstance(image := leaves[places[0]], DeferredImage | DeferredTvImage):
        return original(transform, *inputs)
    if program_of(recording, transform).is_opaque:
        return original(transform, *inputs)
    leaves[places[0]] = transform(image)
    return tuple(leaves) if structure is None else tree_unflatten(leaves, structure)


def _is_image_only(transform: Any) -> bool:
    kind = type(transform)
    if kind is v2.RandomApply:
        return all(map(_is_image_only, transform.transforms))
    by_type = kind is v2.ToDtype and isinstance(transform.dtype, dict)
    return kind.__name__ in _IMAGE_ONLY and kind.__module__.startswith("torchvision.") and not by_type


def _saving(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if LOCAL.recording is not None:
        LOCAL.recording.steers_generators = True
    return original(*args, **kwargs)


STARTING.add(v2.Transform, "__call__", _call)
STARTING.add(torch, "get_rng_state", _saving)
STARTING.add(torch.random, "get_rng_state", _saving)
STARTING.add(np.random, "get_state", _saving)
STARTING.add(random, "getstate", _saving)
