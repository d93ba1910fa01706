"""Reading `FILE.py:FUNCTION`, the argument of `loaderbench doctor`."""

import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from loaderbench.diagnosis.ownership import is_users_file


class UsersCodeError(Exception):
    """The user's file or function failed. The cause has the traceback."""

    def users_frames(self) -> list[str]:
        """The lines of the traceback that are in the user's own files."""
        frames = traceback.extract_tb(getattr(self.__cause__, "__traceback__", None))
        return traceback.format_list([frame for frame in frames if is_users_file(frame.filename)])


def call_target(target: str) -> Any:
    """Import the file as a module beside its neighbours, so that its `__main__` block stays idle, and call it."""
    file, _, name = target.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise ValueError(f"{target!r} is not FILE.py:FUNCTION. Name a function that returns a loader: train.py:loaders")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise FileNotFoundError(f"{file} is not a file. Give its path from the current folder.")
    # Under its own name, spawned workers can import it too.
    spec: Any = importlib.util.spec_from_file_location(path.stem + "_" * (path.stem in sys.modules), path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    sys.argv = [str(path)]  # a script may parse its arguments when imported
    users_code(lambda: spec.loader.exec_module(module), f"importing {file}")
    function = getattr(module, name, None)
    if not callable(function):
        own = [key for key, one in vars(module).items() if inspect.isfunction(one) and one.__module__ == spec.name]
        raise ValueError(f"{file} has no function {name}. Its functions are: {', '.join(own) or 'none'}.")
    return users_code(function, f"calling {name}()")


def users_code(work: Callable[[], Any], what: str) -> Any:
    try:
        return work()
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
