"""Which files the user's code stands on, so that a change to any of them makes a record stale."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from loaderbench.data.cache import cache_dir
from loaderbench.data.fingerprint import digest_of
from loaderbench.diagnosis.ownership import is_users_file

SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr/lib", "/usr/share")
MOST_READ_BYTES = 1 << 24  # a larger file is known by its size and time


class Reads:
    """Notes the files that this process opens from now on. Python cannot remove the hook, so the process should end."""

    def __init__(self) -> None:
        self._opened: set[str] = set()
        self._written: set[str] = set()
        self._installed: set[str] = set()
        self._earlier = {name.partition(".")[0] for name in sys.modules} | sys.stdlib_module_names
        sys.addaudithook(self._note)

    def keep_installed(self) -> None:
        """Count the libraries imported so far. Later imports can depend on a library's own caches, so are left out."""
        self._installed = set(self._modules())

    def digest(self, folders: Iterable[Path]) -> str:
        """Of names and contents, so that moving the project keeps its records.

        The Python files under `folders` count too, for the imports that only a later step of training makes.
        """
        ignored = tuple(os.path.join(folder, "") for folder in (*SYSTEM_FOLDERS, sys.prefix, cache_dir()))
        read = {file for file in self._opened - self._written if not file.startswith(ignored)}
        used = {Path(file) for file in (*read, *self._modules()) if is_users_file(file) and "__pycache__" not in file}
        around = {file for folder in folders for file in _python_files(folder)}
        files = {file.resolve() for file in (*used, *around, *map(Path, self._installed)) if file.is_file()}
        return digest_of(sorted(map(_content, files)))

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            files = self._written if arguments[2] & (os.O_WRONLY | os.O_RDWR) else self._opened
            files.add(os.path.abspath(os.fsdecode(arguments[0])))

    def _modules(self) -> Iterator[str]:
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] not in self._earlier and (file := getattr(module, "__file__", None)):
                yield str(file)


def _python_files(folder: Path, top: bool = True) -> Iterator[Path]:
    """Going down only through folders that hold some, which leaves out data, results and environments."""
    files = list(folder.glob("*.py"))
    yield from files
    for child in folder.glob("[!.]*/") if files or top else ():
        yield from () if child.is_symlink() else _python_files(child, top=False)


def _content(file: Path) -> str:
    state = file.stat()
    is_large = state.st_size > MOST_READ_BYTES
    return digest_of([file.name, (state.st_size, state.st_mtime_ns) if is_large else file.read_bytes()])
