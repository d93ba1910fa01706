"""A folder of results: suite.json says which runs belong to it, and records/ holds one file a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from loaderbench.results.manifest import Entry, Manifest
from loaderbench.results.record import VERSION, Record, Slot
from loaderbench.results.storage import read_json

MANIFEST = "suite.json"


@dataclass(frozen=True)
class Results:
    manifest: Manifest
    records: dict[Slot, Record | None]  # every run of the suite; None when it is missing or stale


def record_path(folder: Path, slot: Slot) -> Path:
    return folder / "records" / f"{slot}.json"


def load_results(folder: Path) -> Results:
    if not (folder / MANIFEST).exists():
        return _loose_records(folder)
    manifest = read_json(Manifest, folder / MANIFEST)
    return Results(manifest, {entry.slot: current_record(folder, entry) for entry in manifest.runs})


def current_record(folder: Path, entry: Entry) -> Record | None:
    path = record_path(folder, entry.slot)
    record = read_json(Record, path) if path.exists() else None
    return record if record and record.key == entry.key else None


def _loose_records(folder: Path) -> Results:
    """What notebooks wrote without the runner."""
    records = [read_json(Record, path) for path in sorted((folder / "records").glob("[!.]*.json"))]
    if not records:
        raise FileNotFoundError(f"{folder} holds no records. Give a folder that `loaderbench run --out` wrote.")
    return loose_results(folder.resolve().name, records)


def loose_results(name: str, records: Sequence[Record]) -> Results:
    manifest = Manifest(
        version=VERSION,
        suite=name,
        title=name,
        description="These runs were not made by one suite: their parameters and the machine's load may differ.",
        runs=tuple(Entry(slot=record.slot, key=record.key) for record in records),
    )
    return Results(manifest, {record.slot: record for record in records})
