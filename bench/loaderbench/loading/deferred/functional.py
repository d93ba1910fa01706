"""Hooks on torchvision's functions. Each is recorded as the transform that calls it with the same arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from loaderbench.loading.deferred.images import DeferredImage, cropped
from loaderbench.loading.deferred.pending import Pending
from loaderbench.loading.deferred.recording import CONTINUING, LOCAL, STARTING, Deferred, Recording
from loaderbench.loading.deferred.tensors import deferred, waiting
from loaderbench.torch_internals import registered_kernels

Reader = Callable[..., Pending | None]  # of the API, a function that records a transform, and the call's arguments
Record = Callable[..., Pending | None]


def _resize(
    api: Any,
    record: Record,
    size: Any,
    interpolation: Any = InterpolationMode.BILINEAR,
    max_size: Any = None,
    antialias: Any = True,
) -> Pending | None:
    return record(api.Resize, size, interpolation, max_size, antialias)


def _center_crop(api: Any, record: Record, output_size: Any) -> Pending | None:
    return record(api.CenterCrop, output_size)


def _pad(api: Any, record: Record, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Pending | None:
    return record(api.Pad, padding, fill or 0, padding_mode)


def _normalize(api: Any, record: Record, mean: Any, std: Any, inplace: bool = False) -> Pending | None:
    return None if inplace else record(api.Normalize, mean, std)


def _convert(api: Any, record: Record, dtype: torch.dtype = torch.float32) -> Pending | None:
    return record(api.ConvertImageDtype, dtype)


def _to_dtype(api: Any, record: Record, dtype: torch.dtype = torch.float32, scale: bool = False) -> Pending | None:
    return record(api.ToDtype, dtype, scale)


def _as(name: str, *arguments: Any) -> Reader:
    return lambda api, record: record(getattr(api, name), *arguments)


def _pending(image: Any, takes_palette: bool = False) -> Pending | None:
    if not isinstance(image, DeferredImage):
        return waiting(image)
    return image.plain() if takes_palette or not image.pending.source.is_palette else None


def _function(api: Any, read: Reader, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    recording = LOCAL.recording
    if recording is not None and args and isinstance(args[0], Deferred):
        pending = _pending(args[0], takes_palette=original.__name__ == "pil_to_tensor")
        try:
            result = _padded(recording, pending, *args[1:], **kwargs) if pending and read is _pad else None
            if pending and result is None:
                result = read(api, partial(_record, recording, original, pending), *args[1:], **kwargs)
        except Exception:  # torchvision has its own error for such arguments
            result = None
        if result is not None:
            return deferred(recording, result, args[0])
    return original(*args, **kwargs)


def _padded(
    recording: Recording, pending: Pending, padding: Any, fill: Any = 0, padding_mode: str = "constant"
) -> Pending | None:
    """Four sides tend to differ by sample, and as a crop all have one plan. But the cache keeps no crop of a photo."""
    is_black = padding_mode == "constant" and (fill is None or (type(fill) is int and fill == 0))
    if pending.source.photo is not None or not is_black or type(padding) not in (list, tuple):
        return None
    if list(map(type, padding)) != [int] * 4 or min(padding) < 0:
        return None
    left, top, right, bottom = padding
    height, width = pending.size
    return cropped(recording, pending, -top, -left, top + height + bottom, left + width + right)


def _record(recording: Recording, original: Any, pending: Pending, kind: type, *arguments: Any) -> Pending | None:
    return recording.called(
        pending, recording.constant_step(original.__name__.removesuffix("_image"), kind, *arguments)
    )


def _crop(original: Callable[..., Any], /, image: Any, top: Any, left: Any, height: Any, width: Any) -> Any:
    recording = LOCAL.recording
    whole = all(type(side) is int for side in (top, left, height, width))
    pending = recording and whole and cropped(recording, waiting(image), top, left, height, width)
    return deferred(recording, pending) if recording and pending else original(image, top, left, height, width)


def _resized_crop(
    original: Callable[..., Any],
    /,
    image: Any,
    top: Any,
    left: Any,
    height: Any,
    width: Any,
    *args: Any,
    **options: Any,
) -> Any:
    if LOCAL.recording is None or args or waiting(image) is None:
        return original(image, top, left, height, width, *args, **options)
    return v2.functional.resize(v2.functional.crop(image, top, left, height, width), **options)


_FLIPS = {"RandomHorizontalFlip": ("hflip", "horizontal_flip"), "RandomVerticalFlip": ("vflip", "vertical_flip")}
_SHARED: dict[str, Reader] = {"resize": _resize, "center_crop": _center_crop, "pad": _pad, "normalize": _normalize}
_OF_V1 = _SHARED | {names[0]: _as(kind, 1.0) for kind, names in _FLIPS.items()}
_OF_V1 |= {"convert_image_dtype": _convert, "to_tensor": _as("ToTensor"), "pil_to_tensor": _as("PILToTensor")}
_OF_V2 = _SHARED | {names[1]: _as(kind, 1.0) for kind, names in _FLIPS.items()} | {"to_dtype": _to_dtype}

# In `to_tensor(Image.open(path))`, Python looks the function up before the batch has a deferred image.
for _name, _read in _OF_V1.items():
    STARTING.add(v1.functional, _name, partial(_function, v1, _read))
STARTING.add(v2.functional, "pil_to_tensor", partial(_function, v1, _as("PILToTensor")))
STARTING.add(v2.functional, "to_image", partial(_function, v2, _as("ToImage")))
for _kind in (Image.Image, torch.Tensor, tv_tensors.Image):
    _handlers = {name: partial(_function, v2, read) for name, read in _OF_V2.items()}
    if _kind is not Image.Image:
        _handlers |= {"crop": _crop, "resized_crop": _resized_crop}  # type: ignore[dict-item]
    for _name, _handler in _handlers.items():
        if _kind in (_kernels := registered_kernels(getattr(v2.functional, _name))):
            CONTINUING.add(_kernels, _kind, _handler)
