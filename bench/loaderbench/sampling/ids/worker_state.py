"""What a DataLoader's workers and their parent tell each other about the iterators over one dataset.

DataLoader tells a dataset nothing when an epoch starts, and gives each worker a copy. So the first worker to start
one writes it in a small file, where the others find it. Until there is a worker there is no file.
"""

import json
import multiprocessing
import os
import secrets
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock
from torch.utils.data import get_worker_info

from loaderbench.sampling.epochs import EpochTracker, last_indices_of
from loaderbench.sampling.position import Iteration, Position
from loaderbench.sampling.sampler_state import Sampling
from loaderbench.system.processes import process_exists

_REMEMBERED = 16  # groups, of which several may run at one time


@dataclass
class WorkerGroup:
    """The workers of one iterator."""

    entry: int
    name: list[int]  # their base seed, their number, and how many iterators they have served
    seeds: list[int]
    start: Position
    process: int  # of its first worker
    visit: int  # how many groups in a row have started in this epoch
    workers: list[int] = field(default_factory=list)
    ended: int = 0  # workers that have nothing left
    finished: bool = False  # whether the last batch has been made

    @property
    def left(self) -> bool:
        return not process_exists(self.process)


@dataclass
class SharedState:
    """The file's content."""

    entry: int = 0  # counts the changes that workers have made to the position
    seeds: list[int] = field(default_factory=list)
    upcoming: Position | None = None
    peek: Position | None = None  # where the latest iterator started, while it may be a peek
    topic: str = ""  # of that iterator
    groups: list[WorkerGroup] = field(default_factory=list)
    latest: int | None = None  # the group that was last asked for a batch, unless the parent has moved since

    @classmethod
    def parse(cls, text: str) -> "SharedState":
        shared = cls(**json.loads(text))
        for name in ("upcoming", "peek"):
            fields = getattr(shared, name)
            setattr(shared, name, fields and Position(**fields))
        groups: list[Any] = shared.groups
        shared.groups = [WorkerGroup(**{**group, "start": Position(**group["start"])}) for group in groups]
        return shared

    def owner(self) -> WorkerGroup | None:
        """The latest group, or the one inside whose epoch that only made a peek."""
        latest = self._group(self.latest)
        if latest is None or not (latest.left and self.peek):
            return latest
        return next((group for group in reversed(self.groups) if not group.left and not group.finished), latest)

    def take_from(self, epochs: EpochTracker) -> None:
        peek = epochs.iterations.peek
        self.seeds = epochs.seeds or []
        self.upcoming = _plain(epochs.iterations.upcoming)
        self.peek = _plain(peek.start) if peek else None
        self.topic = peek.topic if peek else ""
        self.latest = None

    def pass_to(self, epochs: EpochTracker) -> None:
        if self.upcoming is not None:
            epochs.seeds = self.seeds
            peek = Iteration(self.peek, self.peek, topic=self.topic) if self.peek else None
            epochs.iterations.continue_from(self.upcoming, peek)

    def begin(self, name: list[int], epochs: EpochTracker, sampling: Sampling) -> WorkerGroup:
        if self.upcoming is None:
            self.take_from(epochs)
        self.pass_to(epochs)
        start = _plain(epochs.rolled_over(sampling, epochs.next_start(sampling, wait=True)))
        visit = self.groups[-1].visit + 1 if self.groups and self.groups[-1].start.epoch == start.epoch else 1
        self.entry += 1
        self.upcoming = start.following()
        self.peek = start
        self.topic = epochs.announce(start, visit)
        self.latest = self.entry
        self.groups = [
            *self.groups[-_REMEMBERED:],
            WorkerGroup(self.entry, name, self.seeds, start, os.getpid(), visit),
        ]
        return self.groups[-1]

    def advance(self, entry: int, is_last: bool, beyond_peek: bool) -> None:
        """A worker of that group is asked for a batch."""
        if group := self._group(entry):
            group.finished |= is_last
            if self.latest is not None and (beyond_peek or self.latest != entry):
                self._own(group)

    def end(self, entry: int) -> None:
        if group := self._group(entry):
            group.ended += 1
            if group.ended == group.name[1] and self.latest == entry:
                self._own(group)

    def _own(self, group: WorkerGroup) -> None:
        if self.peek is not None or self.latest != group.entry:
            self.entry += 1
            self.peek = None
            self.latest = group.entry

    def _group(self, entry: int | None) -> WorkerGroup | None:
        return next((group for group in self.groups if group.entry == entry), None)


def _plain(position: Position) -> Position:
    """As JSON can hold it. Ids have no generator, so their order has no origin."""
    return replace(position, last_indices=last_indices_of(position.last_indices), origin=None)


class WorkerState:
    def __init__(self) -> None:
        self._stem = os.path.join(tempfile.gettempdir(), f"loaderbench-ids-{secrets.token_hex(8)}")
        weakref.finalize(self, _remove, self._stem)

    def exists(self) -> bool:
        return os.path.exists(self._path())

    def version(self) -> tuple[int, int]:
        """It differs after a change."""
        status = os.stat(self._path())
        return status.st_ino, status.st_mtime_ns

    @contextmanager
    def opened(self) -> Iterator[SharedState]:
        """Its content, for this process alone to read and change."""
        path = Path(self._path())
        with FileLock(f"{path}.lock").acquire(poll_interval=0.0005):
            before = path.read_text() if path.exists() else "{}"
            shared = SharedState.parse(before)
            yield shared
            if (after := json.dumps(asdict(shared))) != before:
                path.with_suffix(".new").write_text(after)
                path.with_suffix(".new").replace(path)

    def _path(self) -> str:
        """Ranks that were started from one parent each have their own."""
        parent = multiprocessing.parent_process() if get_worker_info() is not None else None
        return f"{self._stem}-{os.getpid() if parent is None else parent.pid}"


def _remove(stem: str) -> None:
    for suffix in ("", ".lock"):
        Path(f"{stem}-{os.getpid()}{suffix}").unlink(missing_ok=True)
