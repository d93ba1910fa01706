"""Files that appear only when complete."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(destination: str | os.PathLike[str], *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a hidden path beside `destination`, with the same suffix, at which to make a file or a folder.

    It is renamed to `destination` if the block succeeds, and removed if not.
    """
    destination = Path(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    temporary = destination.with_name(f".{destination.stem[:40]}.{secrets.token_hex(4)}.partial{destination.suffix}")
    try:
        yield temporary
        if temporary.is_file():
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        if not overwrite and destination.exists():
            raise FileExistsError(f"{destination} appeared while it was being written. Choose another name.")
        temporary.replace(destination)
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        else:
            temporary.unlink(missing_ok=True)
