"""Copies to a GPU on a side stream, so that they overlap the step and never make the host wait.

No buffer is reused here. torch's allocators take pinned memory back only when the copy from it has ended, and device
memory only when every stream that was recorded for it has passed the point at which it was freed.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch

from loaderbench.loading.output import moved, moves_itself
from loaderbench.torch_internals import pin_memory, tree_flatten, tree_unflatten


@cache
def _side_stream(device: torch.device) -> Any:
    """One for all epochs, since torch keeps freed memory for the stream that allocated it."""
    return torch.cuda.Stream(device)


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    """Pinning keeps strides: it refuses an expanded tensor, and one with gaps is copied through pageable memory."""
    packed = tensor.is_contiguous() or tensor.is_contiguous(memory_format=torch.channels_last)
    return tensor if packed else tensor.clone()


class Transfer:
    """A structure whose host tensors start for the device at once. `present` are tensors there that go with it."""

    def __init__(self, value: Any, device: torch.device, present: Sequence[torch.Tensor] = ()) -> None:
        self._leaves, self._structure = tree_flatten(value, is_leaf=moves_itself)
        self._device = device
        self._used = list(present)
        self._value = None
        self._receiver: Any = None
        side = _side_stream(device)
        # Leaving a stream selects the earlier device, which would take memory on a GPU that this rank does not use.
        with torch.cuda.device(device), torch.cuda.stream(side):
            for at, leaf in enumerate(self._leaves):
                if not isinstance(leaf, torch.Tensor):
                    self._leaves[at] = pin_memory(leaf)  # a batch of the user's own class may know how
                elif leaf.is_cpu and leaf.layout == torch.strided and not leaf.requires_grad:
                    self._leaves[at] = _dense(leaf).pin_memory().to(device, non_blocking=True)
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
