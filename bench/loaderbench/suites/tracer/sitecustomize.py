"""Logs the files, folders and environment variables that a process uses.

`suites/dependencies.py` puts this folder on a run's PYTHONPATH, so every Python process of the run starts with it: the
kernel, ranks, workers and scripts. It imports nothing but the standard library.
"""

import importlib
import json
import os
import sys
from types import FrameType
from typing import Any

_LOG, _IGNORED, _OWN_PACKAGE = json.loads(os.environ["LOADERBENCH_TRACE"])
_IGNORED = tuple(_IGNORED)
_LIBRARIES = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_CLEANER = "loaderbench.system.atomic_files"  # it lists a folder only to clear what a crash left
_OUTPUT = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_READ_VARIABLE = type(os.environ).__getitem__
_seen: set[tuple[str, str]] = set()


def _log(kind: str, name: str) -> None:
    if (kind, name) not in _seen:
        _seen.add((kind, name))
        log = os.open(_LOG, os.O_WRONLY | os.O_APPEND)
        os.write(log, os.fsencode(f"{kind} {name}\0"))
        os.close(log)


def _is_installed(path: str) -> bool:
    return any(part in path for part in _LIBRARIES)


def _counts(path: str) -> bool:
    """Of an installed library, only the source can be edited. The runner's key covers the rest."""
    if _is_installed(path):
        return path.endswith((".py", ".pyc")) and not path.startswith(_OWN_PACKAGE)
    return not (path + os.sep).startswith(_IGNORED)


def _log_path(kind: str, path: object) -> None:
    if isinstance(path, str | bytes | os.PathLike) and _counts(whole := os.path.abspath(os.fsdecode(path))):
        _log(kind, whole)


def _caller() -> FrameType | None:
    """The innermost frame outside the standard library, or None where the import system is the one that asks."""
    frame: FrameType | None = sys._getframe(2)
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if "importlib" in package:
            return None
        if package not in sys.stdlib_module_names:
            break
        frame = frame.f_back
    return frame


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.rename", "os.listdir", "os.scandir", "import", "sqlite3.connect"):
        return
    try:
        if event == "open":
            _log_path("written" if arguments[2] & _OUTPUT else "file", arguments[0])
        elif event == "os.rename":
            _log_path("written", arguments[1])
        elif event == "import":
            _log_path("file", arguments[1])  # it names only extension modules
        elif caller := _caller():
            module = str(caller.f_globals.get("__name__"))
            if event == "sqlite3.connect" and not module.startswith("IPython."):
                _log_path("file", arguments[0])
            elif event != "sqlite3.connect" and module != _CLEANER:
                _log_path("folder", arguments[0] or ".")
    except FileNotFoundError:  # the current folder is gone, or the run has ended
        pass


def _read_variable(environment: Any, name: str) -> Any:
    caller = _caller()
    # Copying the environment, as for a child process, reads every variable and depends on none.
    if caller and sys._getframe(1).f_code.co_name not in ("__iter__", "copy", "__or__", "__ror__"):
        file = caller.f_code.co_filename
        if not file.startswith(_OWN_PACKAGE) and not _is_installed(file):
            _log("variable", os.fsdecode(name))
    return _READ_VARIABLE(environment, name)


def _run_hidden_module() -> None:
    """The environment's own sitecustomize, if it has one."""
    sys.path.remove(os.path.dirname(__file__))
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.addaudithook(_audit)
type(os.environ).__getitem__ = _read_variable  # type: ignore[method-assign,assignment]
_run_hidden_module()
