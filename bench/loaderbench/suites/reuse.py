"""Which of a folder's records still stand for their runs."""

from pathlib import Path

from loaderbench.data.fingerprint import digest_of
from loaderbench.results.folder import record_path
from loaderbench.results.manifest import Entry
from loaderbench.results.record import Record, Slot
from loaderbench.results.storage import Stored, read_json
from loaderbench.suites.dependencies import Dependencies


def notebook_path(folder: Path, slot: Slot) -> Path:
    return folder / "notebooks" / f"{slot}.ipynb"


def dependencies_path(folder: Path, slot: Slot) -> Path:
    """Beside the executed notebook, which names this machine's paths too."""
    return folder / "notebooks" / f"{slot}.dependencies.json"


def reusable_record(folder: Path, entry: Entry) -> Record | None:
    """The record of a successful run with this key, if nothing that the run read has changed.

    Any other successful run waits under replaced/, and comes back when all is as it was for that run.
    """
    slot = entry.slot
    record = readable(Record, record_path(folder, slot))
    if record and record.status == "ok":
        if _stands(folder, entry):
            return record
        key = record.key if record.key and record.key.isalnum() else "unknown"
        read = digest_of([readable(Dependencies, dependencies_path(folder, slot))])
        _move(slot, folder, folder / "replaced" / f"{key}-{read}")
    for shelf in folder.glob(f"replaced/{entry.key}-*"):
        if _stands(shelf, entry):
            _move(slot, shelf, folder)
            return readable(Record, record_path(folder, slot))
    return None


def readable(kind: type[Stored], path: Path) -> Stored | None:
    try:
        return read_json(kind, path)
    except (FileNotFoundError, ValueError):
        return None


def _stands(folder: Path, entry: Entry) -> bool:
    record = readable(Record, record_path(folder, entry.slot))
    if record is None or record.key != entry.key:
        return False
    dependencies = readable(Dependencies, dependencies_path(folder, entry.slot))
    return dependencies is not None and dependencies.unchanged()


def _move(slot: Slot, source: Path, destination: Path) -> None:
    record_path(destination, slot).unlink(missing_ok=True)  # so that it is never paired with another's dependencies
    for path in (notebook_path, dependencies_path, record_path):
        if path(source, slot).exists():
            path(destination, slot).parent.mkdir(parents=True, exist_ok=True)
            path(source, slot).replace(path(destination, slot))
