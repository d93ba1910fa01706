"""A file of bytes that is read in ranges, wherever it lies. The readers of packed files and Parquet build on it."""

import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from loaderbench.system.file_stamps import SETTLED_NANOSECONDS
from loaderbench.system.limited_folder import LimitedFolder

_SEEKING = threading.Lock()


class UnreadableFileError(OSError):
    """A file of many samples cannot be read. That is no one sample's fault, so `skip_bad` does not skip it."""


class ByteFile(ABC):
    """Any thread or forked process may read it, and a pickled copy opens the same file again."""

    name: str  # an absolute path, or a URL without credentials
    size: int
    is_remote = False  # whether a first read takes a round trip
    unpacking_folder: LimitedFolder | None = None  # if what is unpacked from it has a limit

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """Fewer bytes only where the file ends. A failure is an `UnreadableFileError`."""

    @abstractmethod
    def read_ahead(self, ranges: Iterable[Sequence[int]]) -> None:
        """Hear that each (offset, size) will soon be read. It does not wait for them."""

    def stamp(self) -> Hashable:
        """What differs after a write to the file."""
        return None

    def settled_stamp(self) -> Hashable:
        """The stamp, if any later change to the bytes is sure to change it, and otherwise None."""
        return None

    def forget(self, offset: int, size: int) -> bool:
        """Drop a copy of these bytes that has turned out damaged, and say whether there was one."""
        return False


class Extents(NamedTuple):
    """Where a dataset's samples lie. Sample `i` needs `sizes[i]` bytes at `offsets[i]` of `files[file_numbers[i]]`.

    Two samples have the same range, as in one Parquet page, or ranges that do not overlap.
    """

    files: Sequence[ByteFile]
    file_numbers: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray


def _seek_and_read(descriptor: int, size: int, offset: int) -> bytes:
    with _SEEKING:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)


read_at = getattr(os, "pread", _seek_and_read)  # Windows has no pread
READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def read_whole(descriptor: int, offset: int, size: int) -> bytes:
    """Fewer bytes only where the file ends."""
    data = read_at(descriptor, size, offset)
    while 0 < len(data) < size and (more := read_at(descriptor, size - len(data), offset + len(data))):
        data += more
    return data


class LocalFile(ByteFile):
    """Another program may write to it at any moment, so it is never mapped: a page that has left the file kills."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = str(Path(path).absolute())
        self._descriptor = os.open(self.name, READ_ONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalFile, (self.name,)

    def read(self, offset: int, size: int) -> bytes:
        try:
            return read_whole(self._descriptor, offset, size)
        except OSError as error:
            raise UnreadableFileError(f"{self.name} cannot be read ({error.strerror}). Open it again.") from error

    def read_ahead(self, ranges: Iterable[Sequence[int]]) -> None:
        if not hasattr(os, "posix_fadvise"):
            return
        for offset, size in ranges:
            length = min(size, self.size - offset)
            if length > 0:
                os.posix_fadvise(self._descriptor, offset, length, os.POSIX_FADV_WILLNEED)

    def stamp(self) -> tuple[int, int, int]:
        state = os.fstat(self._descriptor)
        return state.st_size, state.st_mtime_ns, state.st_ctime_ns

    def settled_stamp(self) -> Hashable:
        stamp = self.stamp()
        is_settled = os.name == "posix" and time.time_ns() - stamp[2] > SETTLED_NANOSECONDS  # Windows updates it late
        return stamp if is_settled else None
