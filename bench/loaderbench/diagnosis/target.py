"""Reading `FILE.py:FUNCTION`, the argument of `loaderbench doctor`."""

import ast
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from loaderbench.diagnosis.user_code import is_users_file
from loaderbench.own.paths import ImportPathError, load, search_folder


class UsersCodeError(Exception):
    """The user's file or function failed. The cause has the traceback."""

    def users_frames(self) -> list[str]:
        """The lines of the traceback that are in the user's own files."""
        frames = traceback.extract_tb(getattr(self.__cause__, "__traceback__", None))
        return traceback.format_list([frame for frame in frames if is_users_file(frame.filename)])


def call_target(target: str) -> Any:
    """Import the file, whose `__main__` block stays idle, and call the function."""
    file, _, name = target.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise ValueError(f"{target!r} is not FILE.py:FUNCTION. Name a function that returns a loader: train.py:loaders")
    sys.argv = [file]  # the function may parse its arguments
    function = users_code(lambda: _import(target, Path(file).expanduser()), f"importing {file}")
    return users_code(function, f"calling {name}()")


def _import(target: str, file: Path) -> Callable[..., Any]:
    """As `python -m` would if the file has relative imports, and otherwise as `python FILE`, beside its neighbours."""
    nodes = ast.walk(ast.parse(file.read_bytes(), file)) if file.is_file() else ()
    if any(isinstance(node, ast.ImportFrom) and node.level for node in nodes):
        return load(target)
    sys.path.append(str(search_folder(target)))  # it may import its own package by name
    return load(target, as_script=True)


def users_code(work: Callable[[], Any], what: str) -> Any:
    try:
        return work()
    except ImportPathError:
        raise
    except Exception as error:
        raise UsersCodeError(f"{what} failed: {type(error).__name__}: {error}") from error


def as_arguments(result: Any, signature: inspect.Signature) -> dict[str, Any]:
    """A loader, a tuple of diagnose's leading arguments, or a dict of its arguments."""
    given = (result,) if not isinstance(result, tuple | Mapping) else result
    try:
        if result is None:
            raise TypeError("it returned None")
        bound = signature.bind(**given) if isinstance(given, Mapping) else signature.bind(*given)
    except TypeError as error:
        raise ValueError(
            f"The function must return a loader, (loader, step, val_loader), or diagnose's arguments by name: {error}."
        ) from None
    return dict(bound.arguments)
