"""A suite expanded into its runs. Everything that can be checked beforehand is checked here."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from loaderbench.contenders import CONTENDERS
from loaderbench.data.fingerprint import digest_of, fingerprint
from loaderbench.data.sources import NAMES, locate
from loaderbench.results.environment import PACKAGE, describe_hardware, package_versions
from loaderbench.results.manifest import PEERS, Entry, Manifest
from loaderbench.results.record import VERSION, Slot
from loaderbench.suites.notebook import RUNNER_PARAMETERS, Notebook, find_notebook, read_notebook
from loaderbench.suites.suggestion import suggest
from loaderbench.suites.suite import Experiment, Suite, read_suite, validate_suite

MOST_RUNS = 10_000
UNMEASURED_CODE = ("cli.py", "results", "suites")  # a change here cannot move a measurement


@dataclass(frozen=True)
class Grid:
    """An experiment with nothing left to inherit."""

    parameters: dict[str, Any]
    loaders: list[str]
    seeds: list[int]
    target_accuracy: float | None


@dataclass(frozen=True)
class Run:
    entry: Entry
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    notebook: Path
    runs: list[Run]  # in the order of running
    time_limit: float


def make_plan(suite_file: Path, overrides: Mapping[str, Any] | None = None, time_limit: float | None = None) -> Plan:
    """`overrides` are notebook parameters for every run; "loader" and "seed" take a value or a list."""
    suite, overrides = read_suite(suite_file), dict(overrides or {})
    notebook = read_notebook(find_notebook(suite.notebook, suite_file.parent))
    chosen = {f"{name}s": _listed(overrides.pop(name)) for name in ("loader", "seed") if name in overrides}
    validate_suite(chosen | ({} if time_limit is None else {"time_limit": time_limit}), "the command line")
    experiments = {
        name: Grid(
            parameters=_parameters(notebook, suite.parameters | own.parameters, overrides, suite_file),
            loaders=chosen.get("loaders") or own.loaders or suite.loaders,
            seeds=chosen.get("seeds") or own.seeds or suite.seeds,
            target_accuracy=own.target_accuracy or suite.target_accuracy,
        )
        for name, own in (suite.experiments or {suite_file.stem: Experiment()}).items()
    }
    _check_loaders(suite, experiments, notebook)
    if sum(len(item.loaders) * len(item.seeds) for item in experiments.values()) > MOST_RUNS:
        raise ValueError(f"{suite_file} expands to over {MOST_RUNS:,} runs. Split it.")

    data_digest, setting = cache(fingerprint), _setting_digest(notebook)
    places, runs = dict(_slots(experiments)), {}
    for slot in places:
        parameters = experiments[slot.experiment].parameters | {"loader": slot.loader, "seed": slot.seed}
        content = parameters | ({"data": data_digest(parameters["data"])} if parameters.get("data") else {})
        key = digest_of([setting, slot, json.dumps(content, sort_keys=True)])
        runs[slot] = Run(Entry(slot=slot, key=key), parameters)
    if len({str(slot).casefold() for slot in runs}) < len(runs):
        raise ValueError(f"Two runs of {suite_file} would share a file name. Rename an experiment.")

    same_data = Path(str(overrides.get("data"))).stem == suite.parameters.get("data")  # cifar10.npz for cifar10
    changed = ", ".join(name for name in (*overrides, *chosen) if not (name == "data" and same_data))
    manifest = Manifest(
        version=VERSION,
        suite=suite_file.stem,
        title=suite.title or suite_file.stem,
        description=suite.description.strip() + (f" Changed on the command line: {changed}." if changed else ""),
        target_accuracy={name: item.target_accuracy for name, item in experiments.items() if item.target_accuracy},
        floors=tuple(suite.floors),
        runs=tuple(run.entry for run in runs.values()),
    )
    order = sorted(places, key=places.__getitem__)
    return Plan(manifest, notebook.path, [runs[slot] for slot in order], time_limit or suite.time_limit)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _parameters(notebook: Notebook, own: dict[str, Any], overrides: dict[str, Any], suite_file: Path) -> dict[str, Any]:
    parameters = own | overrides
    for name, value in parameters.items():
        if name in RUNNER_PARAMETERS:
            raise ValueError(f"The runner sets {name}. In {suite_file.name}, use `loaders` and `seeds`; else --out.")
        if name != "data" or name not in notebook.parameters:
            notebook.check(name, value)
    default = notebook.parameters.get("data")
    data = parameters.get("data", default.default if default else None)
    if data is not None:
        in_file = "data" in own and "data" not in overrides and data not in NAMES
        parameters["data"] = str(locate(suite_file.parent / Path(str(data)).expanduser() if in_file else str(data)))
    return parameters


def _check_loaders(suite: Suite, experiments: Mapping[str, Grid], notebook: Notebook) -> None:
    used = dict.fromkeys(loader for item in experiments.values() for loader in item.loaders)
    for loader in used:
        if notebook.bundled and loader not in CONTENDERS:
            raise ValueError(f"{loader} is not a loader. {suggest(loader, CONTENDERS)}")
        notebook.check("loader", loader)
    listed = [loader for item in suite.experiments.values() for loader in item.loaders or ()]
    known = dict.fromkeys([*CONTENDERS, *suite.loaders, *listed, PEERS])
    for name in (name for floor in suite.floors for name in (floor.loader, floor.versus) if name not in known):
        raise ValueError(f"floors: {name} is not a loader. {suggest(name, known)}")


def _slots(experiments: Mapping[str, Grid]) -> Iterator[tuple[Slot, tuple[int, int, int]]]:
    """Each run as the tables list it, with its place in time.

    Runs go round by round, and each round starts with the next loader, so that a drifting machine favours none.
    """
    for position, (name, item) in enumerate(experiments.items()):
        for index, loader in enumerate(item.loaders):
            for turn, seed in enumerate(item.seeds):
                place = turn, position, (index - turn) % len(item.loaders)
                yield Slot(experiment=name, loader=loader, seed=seed), place


def _setting_digest(notebook: Notebook) -> str:
    """The code, the packages and the machine."""
    files = [f for f in sorted(PACKAGE.rglob("*.py")) if f.relative_to(PACKAGE).parts[0] not in UNMEASURED_CODE]
    files += [] if notebook.bundled else sorted(notebook.path.parent.glob("*.py"))
    return digest_of([*notebook.code, *map(Path.read_bytes, files), package_versions(), describe_hardware()])
