"""Reading ahead in a memory-mapped array that is too large to stay in memory.

A page fault reads a few hundred kilobytes around it, one fault at a time. That soon loads a file that fits. Of one
that does not, it reads each byte a hundred times an epoch.
"""

import mmap
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np


def _memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE


def requester(images: np.ndarray) -> Callable[[np.ndarray], None] | None:
    """A function that asks the system for just these rows, all at once; or None if `images` has no need of one."""
    mapping: Any = images
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    if not (isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_WILLNEED") and images.size):
        return None
    if images.nbytes < _memory_bytes() // 2 or min(images.strides) < 0 or images.strides[0] < max(images.strides):
        return None
    first = images.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
    length = 1 + sum((count - 1) * stride for count, stride in zip(images.shape[1:], images.strides[1:], strict=True))
    return partial(_request, mapping, first, images.strides[0], length)


def _request(mapping: mmap.mmap, first: int, stride: int, length: int, rows: np.ndarray) -> None:
    for start in (first + rows * stride).tolist():
        before = start % mmap.PAGESIZE
        mapping.madvise(mmap.MADV_WILLNEED, start - before, before + length)
