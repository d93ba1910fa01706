"""Memory for batches. Fresh pages cost more than the kernels that fill them, so buffers are used again."""

import math
import weakref
from collections import deque

import numpy as np
import torch

from loaderbench.jit.simd import STORAGE
from loaderbench.jit.vectors import STREAM_ALIGNMENT


class _Watcher(weakref.ref[np.ndarray]):
    """A weak reference to a batch's array. It can be a key, which an array cannot, and can keep the array's memory."""

    __slots__ = ("memory",)
    __hash__ = object.__hash__
    memory: np.ndarray


class Buffers:
    """Lends memory, and takes it back only when nothing refers to it: no tensor, view or storage."""

    def __init__(self) -> None:
        self._free: deque[_Watcher] = deque(maxlen=4)
        self._lent: dict[_Watcher, _Watcher] = {}
        self._fields: dict[int, Buffers] = {}

    @property
    def spares(self) -> int:
        """What is freed beyond this many buffers goes back to the system."""
        return self._free.maxlen or 0

    @spares.setter
    def spares(self, count: int) -> None:
        if count != self._free.maxlen:
            self._free = deque(maxlen=count)

    def of_field(self, number: int) -> "Buffers":
        """For one of a batch's several large tensors. They differ in size, so each has spares of its own."""
        if not number or type(self) is not Buffers:
            return self
        return self._fields.get(number) or self._fields.setdefault(number, Buffers())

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
        """The tensor's storage keeps this very array alive. When it goes, one callback frees and the other forgets.

        Both are built-in methods. Python code would run signal handlers, and what a callback raises is discarded.
        """
        watcher = _Watcher(array, self._free.append)
        watcher.memory = memory
        self._lent[_Watcher(array, self._lent.pop)] = watcher

    def _take(self, size: int, headroom: int = 0) -> np.ndarray:
        try:
            memory = self._free.pop().memory  # the last one freed is the likeliest to be in the cache
            while len(memory) < size:
                memory = self._free.pop().memory
            return memory
        except IndexError:
            return _aligned(size + headroom)


class FreshBuffers(Buffers):
    """For results that users' code may keep for long: each has memory of its own size."""

    def _take(self, size: int, headroom: int = 0) -> np.ndarray:
        return _aligned(size)

    def _watch(self, array: np.ndarray, memory: np.ndarray) -> None:
        pass


def _aligned(size: int) -> np.ndarray:
    block = np.empty(size + STREAM_ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % STREAM_ALIGNMENT :][:size]


class PinnedBuffers(Buffers):
    """torch recycles pinned memory itself, and alone knows when a copy to the device has finished with it."""

    def __init__(self, device: int) -> None:
        self._device = device

    def images(self, shape: tuple[int, ...], dtype: str, channels_last: bool) -> tuple[torch.Tensor, np.ndarray]:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        kind = getattr(torch, dtype)
        with torch.cuda.device(self._device):
            tensor = torch.empty(shape, dtype=kind, device="cpu", memory_format=layout, pin_memory=True)
        return tensor, (tensor.view(torch.uint16) if tensor.itemsize == 2 else tensor).numpy()
