"""A GPU made of the CPU. A copy on a side stream holds rubbish until another stream has waited for it."""

from contextlib import contextmanager

import torch

from loaderbench.jit.buffers import Buffers
from loaderbench.loading.gpu import dispatch, launch, torch_kernel, transfer


class Stream:
    def __init__(self, device=None):
        self.copies, self.done = [], 0

    def record_event(self):
        return self, len(self.copies)

    def wait_event(self, event):
        side, count = event
        for at in range(side.done, count):
            (target, source), side.copies[at] = side.copies[at], None
            target.copy_(source)
        side.done = max(side.done, count)


class SimulatedGpu:
    """`sent` has the type and shape of each asynchronous copy, and `recorded` each (memory, stream) made safe.

    Like torch, it selects the earlier device on leaving a stream, and `selected` has those.
    """

    def __init__(self, patch, device="cpu"):
        self.device, self.current, self.side = torch.device(device), Stream(), Stream()
        self.free = self.total = 2**30
        self.sent, self.recorded, self.selected, self._chosen = [], set(), set(), "another GPU"
        plain_to = torch.Tensor.to

        def pin_memory(tensor, device=None):
            pinned = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor)
            pinned.pinned = True
            return pinned

        def to(tensor, *arguments, non_blocking=False, **options):
            if not non_blocking:
                return plain_to(tensor, *arguments, **options)
            assert self.current is self.side and tensor.pinned
            target = torch.full_like(tensor, 113, device=self.device)
            self.side.copies.append((target, tensor))
            self.sent.append((tensor.dtype, tuple(tensor.shape)))
            return target

        patch.setattr(torch.Tensor, "pin_memory", pin_memory)
        patch.setattr(torch.Tensor, "to", to)
        patch.setattr(torch.Tensor, "record_stream", lambda t, stream: self.recorded.add((t.data_ptr(), stream)))
        patch.setattr(torch.cuda, "is_available", lambda: False)
        patch.setattr(torch.cuda, "stream", self.on)
        patch.setattr(torch.cuda, "device", self.choose)
        patch.setattr(torch.cuda, "current_stream", lambda device: self.current)
        patch.setattr(torch.cuda, "mem_get_info", lambda device: (self.free, self.total))
        patch.setattr(transfer, "side_stream", lambda device: self.side)
        patch.setattr(dispatch, "located", lambda device: self.device)
        patch.setattr(dispatch, "TransferBuffers", lambda index: Buffers())
        for module in ("launch", "resident", "streamed"):
            kernel = launch.Kernel(torch_kernel.launch, "torch operations")
            patch.setattr(f"loaderbench.loading.gpu.{module}.kernel_for", lambda device, kernel=kernel: kernel)

    @contextmanager
    def on(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before
            self.selected.add(self._chosen)

    @contextmanager
    def choose(self, device):
        before, self._chosen = self._chosen, device
        try:
            yield
        finally:
            self._chosen = before
