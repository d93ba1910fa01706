"""A suite expanded into its runs. Everything that can be checked beforehand is checked here."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from loaderbench.data.fingerprint import digest_of, fingerprint
from loaderbench.own.paths import import_paths, is_import_path, search_folder
from loaderbench.results.environment import PACKAGE, describe_hardware, package_versions
from loaderbench.results.manifest import Entry, Manifest
from loaderbench.results.record import VERSION, Slot
from loaderbench.suites.dependencies import file_state
from loaderbench.suites.grid import OWN_JOB_NOTEBOOK, Grid, make_grids
from loaderbench.suites.notebook import Notebook
from loaderbench.suites.preflight import prepare_data, try_own_code
from loaderbench.suites.suite import read_suite, validate_suite
from loaderbench.system.processor import AVX2_ONLY, has_avx2

MOST_RUNS = 10_000
UNMEASURED_CODE = ("cli.py", "reporting", "results", "suites")  # a change here cannot move a measurement
# Environment variables that decide which code runs, on which devices and threads.
SETTINGS = re.compile(
    r"PYTHON(PATH|OPTIMIZE)|LD_PRELOAD|CUDA_(VISIBLE_DEVICES|LAUNCH_BLOCKING)"
    r"|(OMP|MKL|OPENBLAS|ONEDNN|DNNL|NPY|OPENCV|GLIBC|NUMBA|ATEN|NCCL|TORCH|PYTORCH_CUDA|LOADERBENCH)_.*"
)


@dataclass(frozen=True)
class Run:
    entry: Entry
    notebook: Path
    parameters: dict[str, Any]
    has_own_code: bool  # then the key cannot know all that the run reads
    variables: Mapping[str, str] = field(default_factory=dict)  # added to the environment of its process


@dataclass(frozen=True)
class SuitePlan:
    manifest: Manifest
    runs: list[Run]  # in the order of running
    time_limit: float


def make_plan(
    suite_file: Path, overrides: Mapping[str, Any] | None = None, time_limit: float | None = None
) -> SuitePlan:
    """`overrides` are notebook parameters for every run; "loader" and "seed" take a value or a list."""
    suite, overrides = read_suite(suite_file), dict(overrides or {})
    chosen = {f"{name}s": _listed(overrides.pop(name)) for name in ("loader", "seed") if name in overrides}
    validate_suite(chosen | ({} if time_limit is None else {"time_limit": time_limit}), "the command line")
    experiments, time_limit = make_grids(suite, suite_file, overrides, **chosen), time_limit or suite.time_limit
    if sum(len(item.loaders) * len(item.seeds) for item in experiments.values()) > MOST_RUNS:
        raise ValueError(f"{suite_file} expands to over {MOST_RUNS:,} runs. Split it.")
    places = dict(_slots(experiments))
    if len({str(slot).casefold() for slot in places}) < len(places):
        raise ValueError(f"Two runs of {suite_file} would share a file name. Rename an experiment.")
    _require_gpu(experiments)
    _require_avx2(experiments)

    notebooks = {item.notebook.path: item.notebook for item in experiments.values()}
    settings = {path: _setting_digest(notebook) for path, notebook in notebooks.items()}
    data_digest, own_digest, runs = cache(fingerprint), _own_digest(experiments, time_limit), {}
    for slot in places:
        item = experiments[slot.experiment]
        parameters = item.parameters | {"loader": item.loaders[slot.loader], "seed": slot.seed}
        own = {name: [path, own_digest] for name, path in import_paths(parameters).items()}
        has_own_code = bool(own) or not item.notebook.bundled
        data = {"data": data_digest(parameters["data"])} if parameters.get("data") and "data" not in own else {}
        values = json.dumps(parameters | own | data, sort_keys=True)
        around = _surroundings(item.notebook, parameters) if has_own_code else ""
        variables = AVX2_ONLY if item.avx2_only else {}
        key = digest_of([settings[item.notebook.path], slot, values, around, variables])
        runs[slot] = Run(Entry(slot=slot, key=key), item.notebook.path, parameters, has_own_code, variables)

    same_data = Path(str(overrides.get("data"))).stem == suite.parameters.get("data")  # cifar10.npz for cifar10
    changed = ", ".join(name for name in (*overrides, *chosen) if not (name == "data" and same_data))
    manifest = Manifest(
        version=VERSION,
        suite=suite_file.stem,
        title=suite.title or suite_file.stem,
        description=suite.description.strip() + (f" Changed on the command line: {changed}." if changed else ""),
        target_accuracy={name: item.target_accuracy for name, item in experiments.items() if item.target_accuracy},
        accuracy_margin={name: item.accuracy_margin for name, item in experiments.items() if item.accuracy_margin},
        floors=tuple(suite.floors),
        runs=tuple(run.entry for run in runs.values()),
    )
    return SuitePlan(manifest, [runs[slot] for slot in sorted(places, key=places.__getitem__)], time_limit)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _require_gpu(experiments: Mapping[str, Grid]) -> None:
    for name, item in experiments.items():
        if str(item.parameters.get("device")).startswith("cuda"):
            import torch  # only now, since it takes seconds

            if not torch.cuda.is_available():
                raise ValueError(
                    f"{name} needs a CUDA GPU, and torch finds none. "
                    "Run it on a machine with one, or try it with -p device cpu."
                )


def _require_avx2(experiments: Mapping[str, Grid]) -> None:
    held = [name for name, item in experiments.items() if item.avx2_only]
    if held and not has_avx2():
        raise ValueError(f"{held[0]} has avx2_only, and this CPU has no AVX2. Run it on an x86 CPU that has.")


def _own_digest(experiments: Mapping[str, Grid], time_limit: float) -> str:
    """Of all the code that the suite names by import path, which is tried on the way."""
    jobs: dict[bool, list[dict[str, Any]]] = {True: [], False: []}  # by whether we know how the notebook trains
    for item in experiments.values():
        trains = item.notebook.bundled and item.notebook.path.stem == OWN_JOB_NOTEBOOK
        own = [loader for loader in item.loaders.values() if is_import_path(loader)]
        if own or import_paths(item.parameters):
            prepare_data([(item.notebook.path, item.parameters)])  # not under the dry run's time limit
            jobs[trains] += [item.parameters | {"loader": loader} for loader in own or [""]]
    return "".join(try_own_code(group, trains, time_limit) for trains, group in jobs.items() if group)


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
    """The code, every installed package, the environment's settings and the machine."""
    files = [f for f in sorted(PACKAGE.rglob("*.py")) if f.relative_to(PACKAGE).parts[0] not in UNMEASURED_CODE]
    # Importing setuptools puts its own copies of some packages on the path.
    packages = metadata.distributions(path=[folder for folder in sys.path if Path(folder).name != "_vendor"])
    # RECORD holds a checksum of each file, so it also tells two builds of one version apart.
    installed = sorted({each.read_text("RECORD") or f"{each.name} {each.version}" for each in packages})
    variables = sorted(item for item in os.environ.items() if SETTINGS.fullmatch(item[0]))
    code = [*notebook.code, *map(Path.read_bytes, files)]
    return digest_of([*code, *installed, package_versions(), variables, describe_hardware()])


def _surroundings(notebook: Notebook, parameters: Mapping[str, Any]) -> str:
    """What a trace of the user's code cannot show.

    That is where its relative paths start, a new module that would hide another, and a file that a parameter names and
    a compiled library reads.
    """
    folders = {search_folder(path) for path in import_paths(parameters).values()}
    folders |= set() if notebook.bundled else {notebook.path.parent}
    modules = [str(file) for folder in sorted(folders) for file in sorted(folder.glob("*.py"))]
    named = [value for name, value in parameters.items() if name != "data" and isinstance(value, str)]
    files = [file for file in (*modules, *named) if os.path.isfile(file)]
    return digest_of([os.getcwd(), notebook.path, *((file, file_state(file)) for file in files)])
