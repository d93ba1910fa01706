"""Memory for batches. Fresh pages cost more than the kernels that fill them, so buffers are used again."""

import math
import weakref
from collections import deque
from typing import Any

import numpy as np
import torch

from loaderbench.loading.kernels.simd import STORAGE
from loaderbench.vectors import STREAM_ALIGNMENT


class Buffers:
    """Lends memory, and takes it back only when nothing refers to it: no tensor, view or storage."""

    def __init__(self) -> None:
        self._free: deque[np.ndarray] = deque()
        self.spares = 4  # what is freed beyond this many goes back to the system
        self._lent: dict[int, tuple[Any, np.ndarray]] = {}

    def images(self, shape: tuple[int, ...], dtype: str, channels_last: bool) -> tuple[torch.Tensor, np.ndarray]:
        """An N x C x H x W tensor, and the same memory as an array for the kernels."""
        count, channels, height, width = shape
        kind = STORAGE[dtype]
        memory = self._take(count * channels * height * width * kind.itemsize)
        if channels_last:
            array = np.ndarray((count, height, width, channels), kind, memory).transpose(0, 3, 1, 2)
        else:
            array = np.ndarray(shape, kind, memory)
        self._watch(array, memory)
        tensor = torch.from_numpy(array)
        return tensor.view(getattr(torch, dtype)) if array.itemsize == 2 else tensor, array

    def array(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """For batches whose size varies. Keep this very array, or a tensor of it: a NumPy view does not hold it."""
        size = math.prod(shape) * dtype.itemsize
        memory = self._take(size, headroom=size // 4)
        array = np.ndarray(shape, dtype, memory)
        self._watch(array, memory)
        return array

    def _watch(self, array: np.ndarray, memory: np.ndarray) -> None:
        watcher = weakref.ref(array, self._give_back)  # the tensor's storage keeps this very array alive
        self._lent[id(watcher)] = watcher, memory

    def _take(self, size: int, headroom: int = 0) -> np.ndarray:
        try:
            memory = self._free.pop()  # the last one freed is the likeliest to be in the cache
            while len(memory) < size:
                memory = self._free.pop()
            return memory
        except IndexError:
            size += headroom
            block = np.empty(size + STREAM_ALIGNMENT, np.uint8)
            return block[-block.ctypes.data % STREAM_ALIGNMENT :][:size]

    def _give_back(self, watcher: Any) -> None:
        _, memory = self._lent.pop(id(watcher))
        if len(self._free) < self.spares:
            self._free.append(memory)


class PinnedBuffers(Buffers):
    """torch recycles pinned memory itself, and alone knows when a copy to the device has finished with it."""

    def __init__(self, device: int) -> None:
        self._device = device

    def images(self, shape: tuple[int, ...], dtype: str, channels_last: bool) -> tuple[torch.Tensor, np.ndarray]:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        with torch.cuda.device(self._device):
            tensor = torch.empty(shape, dtype=getattr(torch, dtype), memory_format=layout, pin_memory=True)
        return tensor, (tensor.view(torch.uint16) if tensor.itemsize == 2 else tensor).numpy()
