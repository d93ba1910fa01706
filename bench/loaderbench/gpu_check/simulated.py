"""A GPU made of the CPU, for rehearsals and tests. A copy on a side stream holds rubbish until it is waited for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch

from loaderbench.loading.gpu import dispatch, launch, resident, streamed, transfer
from loaderbench.system import synchronize

_PINNED = "pinned_in_simulation"  # an attribute of a storage
_RUBBISH = 113


class Stream:
    """`busy` stands for work that has been launched and has not ended."""

    def __init__(self, device: object = None) -> None:
        self.copies: list[Any] = []
        self.done = 0
        self.busy = False

    def record_event(self) -> tuple["Stream", int]:
        return self, len(self.copies)

    def wait_event(self, event: tuple["Stream", int]) -> None:
        side, count = event
        for at in range(side.done, count):
            target, source = side.copies[at]
            side.copies[at] = None
            target.copy_(source)
        side.done = max(side.done, count)

    def synchronize(self) -> None:
        self.busy = False

    def query(self) -> bool:
        return not self.busy


class SimulatedGpu:
    """Makes device="cuda" give tensors on `device`. `patch` replaces an attribute, as `setattr` does.

    `sent` has the type and shape of each asynchronous copy, and `recorded` each (memory, stream) made safe. Like torch,
    it selects the earlier device on leaving a stream, and `selected` has those.
    """

    def __init__(self, patch: Callable[[Any, str, Any], None], device: str = "cpu") -> None:
        self.device = torch.device(device)
        self.current = Stream()
        self.side = Stream()
        self.free = self.total = 2**30
        self.sent: list[tuple[torch.dtype, tuple[int, ...]]] = []
        self.recorded: set[tuple[int, Stream]] = set()
        self.selected: set[object] = set()
        self._chosen: object = "another GPU"
        self._patch_tensors(patch)
        cuda = {
            "is_available": lambda: True,
            "Stream": Stream,
            "stream": self.on,
            "device": self.choose,
            "current_device": lambda: 0,
            "current_stream": lambda device=None: self.current,
            "mem_get_info": lambda device: (self.free, self.total),
            "set_sync_debug_mode": lambda mode: None,
        }
        for name, stand_in in cuda.items():
            patch(torch.cuda, name, stand_in)
        # torch's own code would take these for leave to call the driver.
        in_use = {"is_initialized": lambda: True, "device_count": lambda: 1, "memory_reserved": lambda index: 1}
        patch(synchronize, "torch", SimpleNamespace(cuda=SimpleNamespace(**cuda, **in_use)))
        patch(transfer, "side_stream", lambda device: self.side)
        patch(dispatch, "located", lambda device: self.device)
        for module in (launch, resident, streamed):
            patch(module, "kernel_for", lambda device: launch.TORCH)

    def _patch_tensors(self, patch: Callable[[Any, str, Any], None]) -> None:
        plain_to = torch.Tensor.to
        plain_empty = torch.empty

        def is_pinned(tensor: torch.Tensor) -> bool:
            return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), _PINNED)

        def empty(*arguments: Any, pin_memory: bool = False, **options: Any) -> torch.Tensor:
            tensor = plain_empty(*arguments, **options)
            return _marked(tensor) if pin_memory else tensor

        def pin_memory(tensor: torch.Tensor, device: object = None) -> torch.Tensor:
            if is_pinned(tensor):
                return tensor
            return _marked(torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor))

        def to(tensor: torch.Tensor, *arguments: Any, non_blocking: bool = False, **options: Any) -> torch.Tensor:
            if not non_blocking:
                return plain_to(tensor, *arguments, **options)
            if self.current is not self.side:  # on one stream, copies and work keep their order
                return plain_to(tensor, self.device, copy=True)
            if not is_pinned(tensor):
                raise AssertionError("A copy from pageable memory makes the host wait.")
            target = torch.full_like(tensor, _RUBBISH, device=self.device)
            self.side.copies.append((target, tensor))
            self.sent.append((tensor.dtype, tuple(tensor.shape)))
            return target

        patch(torch, "empty", empty)
        patch(torch.Tensor, "is_pinned", is_pinned)
        patch(torch.Tensor, "pin_memory", pin_memory)
        patch(torch.Tensor, "to", to)
        patch(torch.Tensor, "record_stream", lambda tensor, stream: self.recorded.add((tensor.data_ptr(), stream)))

    @contextmanager
    def on(self, stream: Stream) -> Iterator[None]:
        before = self.current
        self.current = stream
        try:
            yield
        finally:
            self.current = before
            self.selected.add(self._chosen)

    @contextmanager
    def choose(self, device: object) -> Iterator[None]:
        before = self._chosen
        self._chosen = device
        try:
            yield
        finally:
            self._chosen = before


def _marked(tensor: torch.Tensor) -> torch.Tensor:
    setattr(tensor.untyped_storage(), _PINNED, True)
    return tensor
