"""Copies to a GPU on a side stream, so that they overlap the step and never make the host wait.

No buffer is reused here. torch's allocators take pinned memory back only when the copy from it has ended, and device
memory only when every stream that was recorded for it has passed the point at which it was freed.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torchvision import tv_tensors

from loaderbench.jit.buffers import PinnedBuffers
from loaderbench.loading.output import moved, moves_itself
from loaderbench.torch_internals import pin_memory, tree_flatten, tree_map, tree_unflatten

_OURS = "pinned_by_loaderbench"  # an attribute of a storage


@cache
def side_stream(device: torch.device) -> Any:
    """One for all epochs, since torch keeps freed memory for the stream that allocated it."""
    return torch.cuda.Stream(device)


class TransferBuffers(PinnedBuffers):
    """Batches that are made in these travel without another copy on the host."""

    def images(self, shape: tuple[int, ...], dtype: str, channels_last: bool) -> tuple[torch.Tensor, np.ndarray]:
        tensor, array = super().images(shape, dtype, channels_last)
        setattr(tensor.untyped_storage(), _OURS, True)
        return tensor, array


def pinned(batch: Any) -> Any:
    """Ready for a `Transfer`. Unlike DataLoader's pinning, it takes any tensor, and changes no container's type."""
    return tree_map(_pinned_leaf, batch, is_leaf=moves_itself)


def _pinned_leaf(leaf: Any) -> Any:
    if not isinstance(leaf, torch.Tensor):
        return pin_memory(leaf)  # a batch of the user's own class may know how
    if not _travels_early(leaf):
        return leaf
    # Pinning keeps strides: it refuses an expanded tensor, and one with gaps is copied through pageable memory.
    packed = leaf.is_contiguous() or leaf.is_contiguous(memory_format=torch.channels_last)
    # Users' code may fill a pinned buffer of its own again while the copy from it is still queued.
    borrowed = not hasattr(leaf.untyped_storage(), _OURS) and leaf.is_pinned()
    result = (leaf if packed and not borrowed else leaf.clone()).pin_memory()
    setattr(result.untyped_storage(), _OURS, True)
    if isinstance(leaf, tv_tensors.TVTensor) and type(result) is not type(leaf):  # as in older torchvisions
        return tv_tensors.wrap(result, like=leaf)
    return result


def _travels_early(leaf: Any) -> bool:
    return isinstance(leaf, torch.Tensor) and leaf.is_cpu and leaf.layout == torch.strided and not leaf.requires_grad


class Transfer:
    """A structure whose host tensors start for the device at once. `present` are tensors there that go with it."""

    def __init__(self, value: Any, device: torch.device, present: Sequence[torch.Tensor] = ()) -> None:
        self._leaves, self._structure = tree_flatten(value, is_leaf=moves_itself)
        self._device = device
        self._used = list(present)
        self._value = None
        self._receiver: Any = None
        side = side_stream(device)
        # Leaving a stream selects the earlier device, which would take memory on a GPU that this rank does not use.
        with torch.cuda.device(device), torch.cuda.stream(side):
            self._leaves = [_pinned_leaf(leaf) for leaf in self._leaves]
            for at, leaf in enumerate(self._leaves):
                if _travels_early(leaf):
                    self._leaves[at] = leaf.to(device, non_blocking=True)
                    self._used.append(self._leaves[at])
            self._copied = side.record_event()

    def receive(self) -> Any:
        """The structure on the device, for work on the current stream."""
        stream = torch.cuda.current_stream(self._device)
        if self._receiver is None or stream != self._receiver:
            stream.wait_event(self._copied)
            for tensor in self._used:
                tensor.record_stream(stream)
            # What is sparse, needs a gradient, was on a GPU already or is no tensor belongs to the caller's stream.
            leaves = [moved(leaf, self._device) for leaf in self._leaves]
            self._receiver = stream
            self._value = tree_unflatten(leaves, self._structure)
        return self._value
