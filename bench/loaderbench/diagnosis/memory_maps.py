"""Copy-on-write replacements for NumPy memory maps that are open for writing, so that no write reaches their files."""

import gc
import mmap
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from loaderbench.diagnosis.backup import base_array


class PrivateMaps:
    """Maps each file once, so that its views see each other's writes as they did before."""

    def __init__(self) -> None:
        self.files: dict[tuple[int, int, int], np.memmap] = {}

    def private_view(self, value: Any) -> Any:
        """The same view of a private map, if `value` writes through to a file. Otherwise `value`."""
        if type(value) not in (np.ndarray, np.memmap) or not value.size:
            return value
        base = base_array(value)
        if not isinstance(base, np.memmap) or base.mode not in ("r+", "w+") or base.filename is None:
            return value
        try:
            stat = os.stat(base.filename)
            key = (stat.st_dev, stat.st_ino, stat.st_size)
            if key not in self.files:
                self.files[key] = np.memmap(base.filename, np.uint8, "c")
        except OSError:  # the file was deleted, or cannot be mapped again: the backup covers it
            return value
        offset = base.offset + value.ctypes.data - base.ctypes.data
        view = np.ndarray(value.shape, value.dtype, self.files[key], offset, value.strides).view(type(value))
        view.flags.writeable = value.flags.writeable
        if isinstance(value, np.memmap):
            vars(view).update(filename=value.filename, offset=value.offset, mode="c")
        return view

    def discard_writes(self) -> None:
        """Have the private views show their files again, where the system can."""
        for private in self.files.values():
            if sys.platform == "linux" and isinstance(private.base, mmap.mmap):
                private.base.madvise(mmap.MADV_DONTNEED)

    @contextmanager
    def when_opened(self) -> Iterator[None]:
        """Give private views of the existing files that this thread, or a worker forked from it, maps meanwhile."""
        create = np.memmap.__new__
        thread = threading.get_ident()

        def create_private(*args: Any, **kwargs: Any) -> Any:
            array = create(*args, **kwargs)
            return self.private_view(array) if array.mode == "r+" and threading.get_ident() == thread else array

        with patch.object(np.memmap, "__new__", staticmethod(create_private)):
            yield


def is_read_only(address: int) -> bool:
    """Whether it lies in a read-only map. A tensor made by `torch.from_numpy` does not say."""
    maps = (one for one in gc.get_objects() if type(one) is np.memmap and one.mode == "r")
    return any(0 <= address - one.ctypes.data < one.nbytes for one in maps if one.flags.forc)
