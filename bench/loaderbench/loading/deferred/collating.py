"""Hooks on what a `collate_fn` calls: `default_collate`, MixUp and CutMix."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torchvision.transforms import v2

from loaderbench.loading.deferred.recording import LOCAL, STARTING, Recording, need_pixels, unrecorded
from loaderbench.loading.deferred.tensors import DeferredTensor, stacked
from loaderbench.torch_internals import collate_module
from loaderbench.transforms.families.mix import Mix

_LEAST_REUSED_BYTES = 2**20  # of a batch. Less comes from the heap, without a fault for each page


def _collate(original: Callable[..., Any], tensors: Sequence[Any], **options: Any) -> Any:
    recording = LOCAL.recording
    if recording is None:
        return original(tensors, **options)
    kinds = {id(kind): kind for kind in map(type, tensors)}.values()  # a stand-in's class equals the real one
    if any(issubclass(kind, DeferredTensor) for kind in kinds):
        batch = stacked(recording, tensors)
        if batch is not None:
            return batch
        need_pixels(*tensors)
    elif len(kinds) == 1 and _is_plain(tensors[0]) and tensors[0].nbytes * len(tensors) >= _LEAST_REUSED_BYTES:
        first = tensors[0]
        if all(_is_plain(one) and one.shape == first.shape and one.dtype == first.dtype for one in tensors):
            return torch.stack(tuple(tensors), out=_empty(recording, (len(tensors), *first.shape), first.dtype))
    return original(tensors, **options)


def _is_plain(tensor: torch.Tensor) -> bool:
    if type(tensor) is not torch.Tensor or tensor.layout != torch.strided or tensor.is_nested or not tensor.is_cpu:
        return False
    return (tensor.is_contiguous() or _is_permuted(tensor)) and not (tensor.requires_grad or tensor.is_quantized)


def _is_permuted(image: torch.Tensor) -> bool:
    """As `torch.from_numpy(rgb).permute(2, 0, 1)` leaves it. torch stacks these into a contiguous batch too."""
    return image.ndim == 3 and image.shape[0] == 3 and image.stride() == (1, 3 * image.shape[2], 3)


def _empty(recording: Recording, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    memory, _ = recording.next_buffers().images((1, 1, 1, math.prod(shape) * dtype.itemsize), "uint8", False)
    return torch.empty(0, dtype=dtype, device="cpu").set_(memory.untyped_storage(), 0, shape, ())


def _mix(original: Callable[..., Any], transform: Any, /, *inputs: Any, **options: Any) -> Any:
    recording = LOCAL.recording
    fields = list(inputs[0] if len(inputs) == 1 and type(inputs[0]) in (list, tuple) else inputs)
    mix = None if recording is None or not recording.collating or options else unrecorded(Mix.of, transform)
    if recording is None or mix is None or not mix.takes(fields) or not recording.may_draw():
        return original(transform, *inputs, **options)
    images, labels = fields
    copy = _empty(recording, images.shape, images.dtype).copy_(images)
    mixed = mix.apply(copy, labels.contiguous(), int(torch.randint(2**62, ())))
    return type(inputs[0])(mixed) if len(inputs) == 1 else tuple(mixed)


STARTING.add(collate_module.default_collate_fn_map, torch.Tensor, _collate)
STARTING.add(v2.MixUp, "__call__", _mix)
STARTING.add(v2.CutMix, "__call__", _mix)
