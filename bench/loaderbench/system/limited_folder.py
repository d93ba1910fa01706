"""A folder of files that can be made again, which many processes fill and which stays within a limit."""

import math
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PAGE = 4096  # the least that a file takes
_SLACK = 0.05  # of the limit is freed at a time, so that the folder is seldom listed
_KEPT_FREE = 2**30  # bytes of the disk, or a twentieth of a small one
_writing = threading.Lock()


class LimitedFolder:
    """Each file lies in a subfolder, appears whole, and never changes. The oldest go first when room is needed.

    One writer at a time counts a file's size before writing it, so a kill can only leave the count too high. The next
    listing corrects it.
    """

    def __init__(self, path: Path, limit: int) -> None:
        self.path = path
        self.limit = limit

    def used(self) -> int:
        with suppress(OSError):
            return self._counted() or 0
        return 0

    def capacity(self) -> int:
        """The bytes that it can hold now: the limit, or less on a disk that is nearly full."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            return self._capacity(self._counted() or 0)
        except OSError:
            return 0

    def write(self, path: str, chunks: Sequence[bytes | memoryview], spares_since: float = math.inf) -> bool:
        """Store a file. False if there is no room for it, or the folder cannot be written.

        Files whose time, in nanoseconds, is `spares_since` or later do not make room.
        """
        size = sum(map(len, chunks))
        with suppress(OSError, NotImplementedError), self._locked():  # the latter: a file system without locks
            return os.path.exists(path) or (self._make_room(size, spares_since) and self._store(path, chunks))
        return False

    def admit(self, size: int, spares_since: float) -> bool:
        """As `write`, for a file that the caller puts there."""
        with self._locked():
            return self._make_room(size, spares_since)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with _writing, FileLock(self.path / "lock").acquire(timeout=60, poll_interval=0.001):
            yield

    def _store(self, path: str, chunks: Sequence[bytes | memoryview]) -> bool:
        temporary = self.path / "partial"
        try:
            with open(temporary, "wb") as file:
                file.writelines(chunks)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.replace(temporary, path)
        except OSError:
            temporary.unlink(missing_ok=True)
            raise
        return True

    def _make_room(self, size: int, spares_since: float) -> bool:
        size = _on_disk(size)
        used = self._counted()
        if used is None or used + size > self._capacity(used):
            files = sorted(_files_under(self.path))
            used = sum(taken for _, taken, _ in files)
            capacity = self._capacity(used)
            if size > capacity:
                return False
            for time, taken, path in files:
                if used + size <= capacity * (1 - _SLACK) or time >= spares_since:
                    break
                with suppress(OSError):  # Windows keeps a file that is being read
                    os.unlink(path)
                    used -= taken
                    os.rmdir(os.path.dirname(path))
            if used + size > capacity:
                return False
        descriptor = os.open(self.path / "used", os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            os.write(descriptor, b"%20d" % (used + size))
        finally:
            os.close(descriptor)
        return True

    def _counted(self) -> int | None:
        try:
            return int((self.path / "used").read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def _capacity(self, used: int) -> int:
        disk = shutil.disk_usage(self.path)
        return max(min(self.limit, used + disk.free - min(_KEPT_FREE, disk.total // 20)), 0)


def _on_disk(size: int) -> int:
    return -(-size // _PAGE) * _PAGE


def _files_under(folder: str | Path, counts: bool = False) -> Iterator[tuple[int, int, str]]:
    """The time, size and path of each file in the subfolders. Other processes may be removing them."""
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry.is_dir(follow_symlinks=False):
                    yield from _files_under(entry.path, counts=True)
                elif counts:
                    state = entry.stat(follow_symlinks=False)
                    yield state.st_mtime_ns, _on_disk(state.st_size), entry.path


def _after_fork() -> None:
    global _writing
    _writing = threading.Lock()  # a thread that held it did not survive


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
