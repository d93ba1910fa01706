"""Import paths: `my_job.py:NAME` or `package.module:NAME`, after a folder that is searched first."""

import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

OWN_PARAMETERS = ("data", "model", "loader")


class ImportPathError(ValueError):
    """The path names nothing. An error in the code that it names is raised as it is."""


def is_import_path(value: object) -> bool:
    if not isinstance(value, str):
        return False
    module, _, name = value.rpartition(":")
    is_module = module.endswith(".py") or all(part.isidentifier() for part in Path(module).name.split("."))
    return name.isidentifier() and is_module and not os.path.exists(value)


def import_paths(parameters: Mapping[str, Any]) -> dict[str, str]:
    """Those of a notebook's parameters that name the user's code."""
    return {name: parameters[name] for name in OWN_PARAMETERS if is_import_path(parameters.get(name))}


def short_name(value: Any) -> Any:
    """What tables and file names call it: the part after the colon. Any other value is returned as it is."""
    return value.rpartition(":")[2] if is_import_path(value) else value


def anchored(path: str, folder: Path) -> str:
    """The same path, for a process that starts anywhere."""
    return os.path.abspath(folder / os.path.expanduser(path))


def search_folder(path: str) -> Path:
    return _split(path)[0]


def load(path: str, *, as_script: bool = False) -> Callable[..., Any]:
    """The function or class. Its module is imported under its own name, so that spawned workers find it too.

    Args:
        path: `FILE.py:NAME` or `MODULE:NAME`.
        as_script: let a file find its neighbours as under `python FILE`, even if it lies in a package.

    Example:
        ```python
        from loaderbench.own.paths import load

        model = load("torchvision.models:resnet18")(num_classes=10)
        ```
    """
    location, _, name = anchored(path, Path.cwd()).rpartition(":")
    file = Path(location)
    is_file = file.suffix == ".py"
    if is_file and not file.is_file():
        raise ImportPathError(
            f"{file} is not a file. Give its path from the current folder, or in a suite from the suite file's folder."
        )
    folder, module_name = (file.parent, file.stem) if is_file and as_script else _split(path)
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    # A script may parse its arguments when imported. Cached bytecode would hide an edit made within the same second.
    kept = sys.argv, sys.dont_write_bytecode
    sys.argv = [module_name]
    sys.dont_write_bytecode = True
    try:
        stands_alone = is_file and folder == file.parent and module_name not in sys.modules
        module = _import_file(module_name, file) if stands_alone else importlib.import_module(module_name)
    finally:
        sys.argv, sys.dont_write_bytecode = kept
    if is_file and Path(getattr(module, "__file__", None) or "").resolve() != file.resolve():
        raise ImportPathError(f"{file.name} is hidden by another module called {module_name}. Rename the file.")
    found = getattr(module, name, None)
    if not callable(found):
        own = [key for key, one in vars(module).items() if getattr(one, "__module__", None) == module_name]
        raise ImportPathError(f"{file.name} has no function or class {name}. It has: {', '.join(own) or 'none'}.")
    return found


def _import_file(name: str, file: Path) -> ModuleType:
    """Unlike `import_module`, this takes a name with a dot in it."""
    spec: Any = importlib.util.spec_from_file_location(name, file)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        sys.modules.pop(name, None)
        raise
    return module


def named_arguments(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def takes_any(function: Callable[..., Any]) -> bool:
    return any(each.kind is each.VAR_KEYWORD for each in inspect.signature(function).parameters.values())


def call(function: Callable[..., Any], *first: Any, usual: Mapping[str, Any], offered: Mapping[str, Any]) -> Any:
    """Pass those of `usual` and `offered` that the function names. `**kwargs` receives all of `usual`."""
    named = dict(list(named_arguments(function).items())[len(first) :])
    values = {**usual, **offered}
    if lacking := [name for name, each in named.items() if each.default is each.empty and name not in values]:
        rename = f", or use one of the names {', '.join(values)}" if values else ""
        raise ValueError(f"Nothing is passed for {lacking[0]}. Give it a default{rename}.")
    passed = {name: value for name, value in values.items() if name in named or (name in usual and takes_any(function))}
    return function(*first, **passed)


def _split(path: str) -> tuple[Path, str]:
    """The folder to search, and the module's dotted name."""
    location = Path(anchored(path, Path.cwd()).rpartition(":")[0])
    folder = location.parent
    module = location.name.removesuffix(".py")
    while location.suffix == ".py" and (folder / "__init__.py").is_file():  # a package's relative imports must work
        module = f"{folder.name}.{module}"
        folder = folder.parent
    return folder, module
