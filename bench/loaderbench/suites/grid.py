"""A suite's experiments with nothing left to inherit: names checked, and paths made absolute."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from loaderbench.contenders import CONTENDERS
from loaderbench.data.sources import NAMES, locate
from loaderbench.own.paths import OWN_PARAMETERS, anchored, is_import_path, short_name
from loaderbench.results.manifest import OWN_FIGURES, PEERS
from loaderbench.suites.notebook import RUNNER_PARAMETERS, Notebook, find_notebook, read_notebook
from loaderbench.suites.suggestion import suggest
from loaderbench.suites.suite import Experiment, Suite

OWN_JOB_NOTEBOOK = "compare_loaders"


@dataclass(frozen=True)
class Grid:
    notebook: Notebook
    parameters: dict[str, Any]
    loaders: dict[str, str]  # the name in the tables -> what the notebook is given
    seeds: list[int]
    target_accuracy: float | None
    accuracy_margin: float | None
    avx2_only: bool


def make_grids(
    suite: Suite,
    suite_file: Path,
    overrides: Mapping[str, Any],
    loaders: list[str] | None = None,
    seeds: list[int] | None = None,
) -> dict[str, Grid]:
    """The last three come from the command line, where paths start at the current folder and not at the suite's."""
    folder, read = suite_file.parent, cache(read_notebook)
    listed = [*suite.loaders, *(loader for item in suite.experiments.values() for loader in item.loaders or ())]
    known = _loaders_by_name(listed, folder)
    chosen = {name: known.get(value, value) for name, value in _loaders_by_name(loaders or [], Path.cwd()).items()}
    grids = {}
    for name, own in (suite.experiments or {suite_file.stem: Experiment()}).items():
        notebook = read(find_notebook(own.notebook or suite.notebook, folder))
        grids[name] = Grid(
            notebook=notebook,
            parameters=_parameters(notebook, suite.parameters | own.parameters, overrides, suite_file),
            loaders=chosen or _loaders_by_name(own.loaders or suite.loaders, folder),
            seeds=seeds or own.seeds or suite.seeds,
            target_accuracy=own.target_accuracy or suite.target_accuracy,
            accuracy_margin=own.accuracy_margin or suite.accuracy_margin,
            avx2_only=suite.avx2_only if own.avx2_only is None else own.avx2_only,
        )
        for loader in grids[name].loaders.values():
            if notebook.bundled and loader not in CONTENDERS and not is_import_path(loader):
                raise ValueError(f"{loader} is not a loader. {suggest(loader, CONTENDERS | known)}")
            _check(notebook, "loader", loader)
    rivals = dict.fromkeys([*CONTENDERS, *known, *chosen, PEERS, *OWN_FIGURES])
    for name in (name for floor in suite.floors for name in (floor.loader, floor.versus) if name not in rivals):
        raise ValueError(f"floors: {name} is not a loader. {suggest(name, rivals)}")
    return grids


def _loaders_by_name(loaders: Sequence[str], folder: Path) -> dict[str, str]:
    named: dict[str, str] = {}
    for loader in loaders:
        name, value = short_name(loader), anchored(loader, folder) if is_import_path(loader) else loader
        if named.setdefault(name, value) != value or (name != loader and name in (*CONTENDERS, PEERS, *OWN_FIGURES)):
            raise ValueError(f"{loader} would be called {name} in the tables, as another loader is. Rename it.")
    return named


def _parameters(
    notebook: Notebook, own: Mapping[str, Any], overrides: Mapping[str, Any], suite_file: Path
) -> dict[str, Any]:
    parameters = {**own, **overrides}
    for name, value in parameters.items():
        if name in RUNNER_PARAMETERS:
            raise ValueError(f"The runner sets {name}. In {suite_file.name}, use `loaders` and `seeds`; else --out.")
        if name in OWN_PARAMETERS and is_import_path(value):
            parameters[name] = anchored(value, Path.cwd() if name in overrides else suite_file.parent)
        elif name in OWN_PARAMETERS and str(value).endswith(".py"):
            raise ValueError(f"{name} is {value}. Add the function or class to call, as in {value}:NAME.")
        if name != "data" or name not in notebook.parameters or is_import_path(value):
            _check(notebook, name, value)
    default = notebook.parameters.get("data")
    data = parameters.get("data", default.default if default else None)
    if data is not None and not is_import_path(data):
        in_file = "data" in own and "data" not in overrides and data not in NAMES
        parameters["data"] = str(locate(suite_file.parent / Path(str(data)).expanduser() if in_file else str(data)))
    if notebook.bundled and is_import_path(parameters.get("model")):
        parameters.setdefault("channels_last", False)  # many models call .view, which fails on the other format
    return parameters


def _check(notebook: Notebook, name: str, value: Any) -> None:
    if name not in OWN_PARAMETERS or name not in notebook.parameters or not is_import_path(value):
        notebook.check(name, value)
    elif notebook.bundled and notebook.path.stem != OWN_JOB_NOTEBOOK:
        raise ValueError(f"{notebook.path.stem} takes no import path for {name}. Use `notebook: {OWN_JOB_NOTEBOOK}`.")
