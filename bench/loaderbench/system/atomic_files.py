"""Files that appear only when complete."""

import errno
import glob
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_path(destination: str | os.PathLike[str], *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a hidden path beside `destination`, with the same suffix, at which to make a file or a folder.

    It is renamed to `destination` if the block succeeds, and removed if not. What a killed process left of the same
    destination is removed first: a writer holds a lock for as long as it lives.
    """
    destination = Path(destination)
    prefix = f".{destination.stem[:40]}.{zlib.crc32(os.fsencode(destination.name)):08x}"
    lock = destination.with_name(f"{prefix}{secrets.token_hex(4)}.partial-lock")
    temporary = lock.with_suffix(f".partial{destination.suffix}")
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        for other in destination.parent.glob(f"{glob.escape(prefix)}*.partial-lock"):
            with suppress(OSError, NotImplementedError):  # it is held, or another user's
                with FileLock(other, timeout=0):
                    _remove(other.with_suffix(f".partial{destination.suffix}"))
                _remove(other)
        with ExitStack() as stack:
            stack.callback(_remove, lock)
            lock.touch()  # so that a folder that takes no file is an error, and not a wait
            with suppress(NotImplementedError):  # a file system without locks
                stack.enter_context(FileLock(lock))
            stack.callback(_remove, temporary)
            yield temporary
            if temporary.is_file():
                with temporary.open("rb+") as file:
                    os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
            if not overwrite and destination.exists():
                raise FileExistsError(f"{destination} appeared while it was being written. Choose another name.")
            temporary.replace(destination)
    except OSError as error:
        if error.errno in NO_ROOM:
            fix = "Free some space, or choose another disk."
            raise OSError(error.errno, f"There is no room for {destination}. {fix}") from error
        raise


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink(missing_ok=True)
