"""The one call with which a notebook writes its record."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from loaderbench.own.fingerprint import data_fingerprint
from loaderbench.own.paths import short_name
from loaderbench.results.environment import describe_environment
from loaderbench.results.folder import record_path
from loaderbench.results.record import VERSION, Case, Curve, Metric, Record, Slot, Status, Training
from loaderbench.results.storage import write_json


def save_record(
    path: str | Path | None,
    notebook: str,
    parameters: Mapping[str, Any],
    *,
    training: Training | None = None,
    cases: Iterable[Case] = (),
    metrics: Iterable[Metric] = (),
    curves: Iterable[Curve] = (),
    notes: Iterable[str] = (),
    unit: str = "images",
    unavailable: str | None = None,
    metrics_disturbance: str = "",
) -> Record:
    """Write the record of this run, with the commit, versions, hardware and data fingerprint, and return it.

    Only rank 0 writes. A loss that is not finite marks the run as failed.

    Args:
        path: The JSON file. With None it goes under runs/NOTEBOOK, where `loaderbench report` can tabulate it.
        notebook: The notebook's name.
        parameters: It must hold "loader". "data", "seed", "device" and "ranks" are read when present.
        training: A model's epochs and time profile.
        cases: Timings of the loader alone.
        metrics: The notebook's own figures.
        curves: The notebook's own series.
        notes: Where this loader cannot match the recipe.
        unit: What the speeds count.
        unavailable: Why the loader cannot run here, and the fix.
        metrics_disturbance: The `disturbance` of the `Watch` under which the `timed` metrics were taken.

    Example:
        ```python
        save_record(None, "mine", {"loader": "stock"}, cases=[Case(images=50_000, epoch_seconds=[9.1, 8.9])])
        ```
    """
    data = parameters.get("data")
    stored = portable(parameters)
    ranks = parameters.get("ranks") or 1
    naming = [stored[name] for name in ("data", "graph", "model") if stored.get(name)]
    names = [Path(str(short_name(value))).stem for value in naming] or [notebook]
    names += [f"{ranks}-ranks"] if ranks > 1 else []
    slot = Slot(experiment="-".join(names), loader=short_name(parameters["loader"]), seed=parameters.get("seed") or 0)
    status: Status = "ok"
    message = ""
    if unavailable:
        status, message = "unavailable", unavailable
    elif training and training.diverged:
        status, message = "failed", "The loss is not finite. Lower the learning rate."
    record = Record(
        version=VERSION,
        notebook=notebook,
        slot=slot,
        status=status,
        message=message,
        parameters=stored,
        data_fingerprint=data_fingerprint(data) if data and not unavailable else None,
        environment=describe_environment(str(parameters.get("device") or "cpu")),
        notes=tuple(notes),
        unit=unit,
        training=training,
        cases=tuple(cases),
        metrics=tuple(metrics),
        curves=tuple(curves),
        metrics_disturbance=metrics_disturbance,
    )
    if ranks == 1 or os.environ.get("RANK", "0") == "0":
        write_json(record, Path(path) if path else record_path(Path("runs", notebook), slot))
    return record


def portable(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters without this machine's paths: the fingerprint says which data it was."""
    return {name: _portable(name, value) for name, value in parameters.items() if name != "record_path"}


def _portable(name: str, value: Any) -> Any:
    if isinstance(value, Path) or (isinstance(value, str) and (name == "data" or Path(value).is_absolute())):
        return Path(value).resolve().name if Path(value).name in ("", "..") else Path(value).name
    return value
