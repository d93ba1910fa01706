"""Earlier results of a suite: in the folder's git history, in other folders, and among the replaced records."""

import io
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from loaderbench.results.environment import git
from loaderbench.results.folder import MANIFEST, Results, load_results
from loaderbench.results.manifest import Manifest
from loaderbench.results.record import Record, Slot
from loaderbench.results.storage import read_json

MOST_SNAPSHOTS = 30


@dataclass(frozen=True)
class PastResults:
    source: str
    results: Results
    records: Sequence[Record] = field(repr=False)  # those that succeeded, the latest last

    @property
    def date(self) -> str:
        return self.records[-1].environment.date

    @property
    def commit(self) -> str:
        environment = self.records[-1].environment
        return f"{environment.commit[:7]}{'+' * environment.modified}" if environment.commit else ""


def find_history(folder: Path, present: Results, others: Sequence[Path] = ()) -> list[PastResults]:
    """The present results and the latest others of the same suite, oldest first. Each measurement counts once."""
    elsewhere = in_folders([*others, *folders_beside(folder)], [present.manifest.suite])
    found = [("this folder", present), *((f"folder {path.resolve().name}", each) for path, each in elsewhere)]
    found += _in_git(folder)
    snapshots: list[PastResults] = []
    seen: set[tuple[Slot, str]] = set()
    for source, results in [*found, *_replaced(folder, present)]:
        records = [record for record in results.records.values() if record and record.status == "ok"]
        runs = {(record.slot, record.environment.date) for record in records}
        if results.manifest.suite == present.manifest.suite and not runs <= seen:
            snapshots.append(PastResults(source, results, sorted(records, key=lambda record: record.environment.date)))
            seen |= runs
    latest = sorted(snapshots, key=lambda each: (each.results is present, each.date))[-MOST_SNAPSHOTS:]
    return sorted(latest, key=lambda each: each.date)


def folders_beside(folder: Path) -> list[Path]:
    here = folder.resolve()
    return sorted(path.parent for path in here.parent.glob(f"*/{MANIFEST}") if path.parent != here)


def in_folders(folders: Sequence[Path], suites: Sequence[str]) -> Iterator[tuple[Path, Results]]:
    """The results of those that hold one of the suites."""
    for folder in folders if suites else ():
        with suppress(ValueError, OSError):  # a damaged neighbour is no reason to withhold this report
            if read_json(Manifest, folder / MANIFEST).suite in suites:
                yield folder, load_results(folder)


def _in_git(folder: Path) -> Iterator[tuple[str, Results]]:
    for commit in git(folder, "log", f"-{MOST_SNAPSHOTS}", "--format=%H", "--", "records").decode().split():
        archive = git(folder, "archive", "--format=zip", "-0", commit, "--", MANIFEST, "records")
        with suppress(ValueError, zipfile.BadZipFile):  # the folder was removed or half written at that commit
            yield "git history", load_results(cast(Path, zipfile.Path(io.BytesIO(archive))))


def _replaced(folder: Path, present: Results) -> Iterator[tuple[str, Results]]:
    """The runner shelves records one by one. Those of one commit are put together again, each slot's latest first."""
    records = []
    for path in folder.glob("replaced/*/records/[!.]*.json"):
        with suppress(ValueError):
            records.append(read_json(Record, path))
    rounds: dict[object, list[dict[Slot, Record | None]]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.environment.date, reverse=True):
        groups = rounds[record.environment.commit, record.environment.modified]
        shared = {name: value for name, value in record.parameters.items() if name not in ("loader", "seed")}
        if not groups or not _fits(record, shared, groups[-1]):
            groups.append({})
        groups[-1][record.slot] = record
    return (("replaced records", Results(present.manifest, group)) for each in rounds.values() for group in each)


def _fits(record: Record, parameters: dict[str, object], group: dict[Slot, Record | None]) -> bool:
    peers = [other for slot, other in group.items() if other and slot.experiment == record.slot.experiment]
    return record.slot not in group and all(parameters.items() <= other.parameters.items() for other in peers)
