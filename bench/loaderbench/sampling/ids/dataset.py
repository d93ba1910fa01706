"""`TensorizedIds`: an iterable data set whose items are whole batches of ids."""

import copy
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from multiprocessing.context import get_spawning_popen
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from loaderbench.loading.job import Job
from loaderbench.process_group import has_group
from loaderbench.sampling.distributed.epochs import DistributedEpochTracker
from loaderbench.sampling.epochs import EpochTracker, check_version, checked_seed
from loaderbench.sampling.ids.table import Table
from loaderbench.sampling.ids.worker_state import WorkerState

_ROWS_AT_ONCE = 1 << 16
_MOST_AT_ONCE = 256  # batches
_REMEMBERED = 16  # passes of workers, of which several may run at one time


class TensorizedIds(IterableDataset[Any]):
    """Batches of ids from a tensor or a dict of tensors, on their own device and of their own type.

    Iterate it directly, or in `DataLoader(ids, batch_size=None)` with any workers. The order, the epochs and the
    arguments are those of `TensorizedLoader`. With a dict, `batch_size` counts the ids of all keys together, and a
    batch is a dict in the same key order, without the keys of which it holds no id.
    """

    def __init__(
        self,
        ids: torch.Tensor | Mapping[Any, torch.Tensor],
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int | None = None,
        distributed: bool = False,
    ) -> None:
        if isinstance(batch_size, bool) or not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise ValueError(f"batch_size is {batch_size!r}. Give the number of ids in a batch, 1 or more.")
        self._table, self._worker_state = Table(ids), WorkerState()
        self._entry = self._worker_passes = 0
        self._private = get_worker_info() is not None  # built by a worker, whose fellows have no part in it
        rows: Any = range(len(self._table))
        # It is never iterated: it says how the rows are ordered, in the form that EpochTracker reads.
        self._order = DataLoader(rows, int(batch_size), bool(shuffle and rows), drop_last=bool(drop_last))
        seed = checked_seed(seed) if shuffle or seed is not None else 0
        self._epochs = (
            DistributedEpochTracker(seed, {"their ids": self._table.identity()}) if distributed else EpochTracker(seed)
        )
        # Now, since workers must find the seed drawn and the ranks agreed.
        if isinstance(self._epochs, DistributedEpochTracker):
            self._epochs.meet(self._order, needed=has_group())
        else:
            self._epochs.state(self._order)

    @property
    def batch_size(self) -> int | None:
        return self._order.batch_size

    @property
    def dropped(self) -> int:
        """The ids that an epoch leaves out, because they are too few for another step on every rank."""
        if not isinstance(self._epochs, DistributedEpochTracker):
            return 0
        split = self._epochs.sharder(self._order).split
        return split.plan(len(self._table), self.batch_size or 1, self._order.drop_last).dropped

    @property
    def epoch(self) -> int:
        """The epoch that the next pass runs."""
        with self._synced():
            return self._epochs.next_epoch(self._order)

    def __len__(self) -> int:
        if isinstance(self._epochs, DistributedEpochTracker):
            return self._epochs.sharder(self._order).count_batches()
        return len(self._order)

    def __iter__(self) -> Iterator[Any]:
        worker = None if self._private else get_worker_info()
        return self._pass() if worker is None else self._worker_pass(worker, self._join_pass(worker))

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. Without it, each pass is the epoch after the last."""
        with self._synced(moves=True):
            self._epochs.set_epoch(int(epoch))

    def state_dict(self, batches: int | None = None) -> dict[str, Any]:
        """Where the latest pass stands. Workers run ahead of you, so inside a pass of theirs give `batches`, the
        number that you have taken from it."""
        with self._synced() as book:
            latest = book["passes"][-1] if book.get("in_workers") else None
        progress = self._epochs
        if latest is not None and (batches is not None or not latest["finished"]):
            if batches is None:
                warnings.warn(
                    "DataLoader's workers do not tell how far you are in their pass, so this state repeats it. "
                    "Call state_dict(batches=N) with the number of batches taken from it.",
                    stacklevel=2,
                )
            progress = copy.deepcopy(progress)
            cursor, jobs = self._resume(progress, latest["start"]).begin(self._order)
            for job in islice(jobs, batches or 0):
                cursor.advance(getattr(job, "step", job))
        return {**progress.state(self._order), "ids": self._table.identity()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Have the next pass go on from there."""
        check_version(state, "TensorizedIds")
        if state.get("ids") != self._table.identity():
            raise ValueError(
                "The state was saved with other ids. Build the same ones, or start a new epoch with set_epoch instead."
            )
        with self._synced(moves=True):
            self._epochs.restore(self._order, state)

    def __getstate__(self) -> dict[str, Any]:
        spawning = get_spawning_popen() is not None
        if spawning and isinstance(self._epochs, DistributedEpochTracker) and has_group():
            self._epochs.meet(self._order)
        with self._synced():
            state = {**vars(self), "_epochs": copy.deepcopy(self._epochs)}
        return state if spawning else {**state, "_worker_state": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _worker_state=state["_worker_state"] or WorkerState())

    def _pass(self) -> Iterator[Any]:
        with self._synced(moves=True):
            cursor, jobs = self._epochs.begin(self._order)
        watch = self._epochs.watch(cursor) if isinstance(self._epochs, DistributedEpochTracker) else None
        for job, batch in self._batches(jobs):
            cursor.advance(getattr(job, "step", job))
            yield batch
            if watch:
                watch()
        self._epochs.end(cursor)

    def _batches(self, jobs: Iterator[Job]) -> Iterator[tuple[Job, Any]]:
        count = min(_ROWS_AT_ONCE // (self.batch_size or 1) + 1, _MOST_AT_ONCE)
        while some := list(islice(jobs, count)):
            yield from zip(some, self._table.batches([job.indices for job in some]), strict=True)

    def _start(self) -> dict[str, Any]:
        return {**self._epochs.state(self._order, upcoming=True), "rolls_over": self._epochs.rolls_over}

    def _resume(self, progress: EpochTracker, start: dict[str, Any]) -> EpochTracker:
        progress.restore(self._order, start)
        if not start["rolls_over"]:
            progress.set_epoch(start["epoch"])
        return progress

    @contextmanager
    def _synced(self, moves: bool = False) -> Iterator[dict[str, Any]]:
        """Hear of the workers' passes first, and afterwards tell them if the next one `moves`."""
        if not self._worker_state.exists():
            yield {}
            return
        with self._worker_state.opened() as book:
            if book["entry"] != self._entry:
                self._entry = book["entry"]
                self._resume(self._epochs, book["next"])
            yield book
            if moves:
                book.update(next=self._start(), in_workers=False)

    def _join_pass(self, worker: Any) -> dict[str, Any]:
        """The pass that this worker's fellows are in. If it is the first, it takes the next one for them."""
        self._worker_passes += 1
        team = [worker.seed - worker.id, worker.num_workers, self._worker_passes]
        with self._worker_state.opened() as book:
            passes = book.setdefault("passes", [])
            ours = next((one for one in passes[::-1] if one["team"] == team), None)
            if ours is None or worker.id in ours["workers"]:  # reseeding torch gives a new team an old one's seed
                start = book.get("next") or self._start()
                progress = self._resume(self._epochs, start)
                progress.set_epoch(progress.next_epoch(self._order) + 1)
                entry = book.get("entry", 0) + 1
                ours = {"entry": entry, "team": team, "workers": [], "start": start, "finished": False}
                book.update(entry=entry, next=self._start(), in_workers=True, passes=[*passes[-_REMEMBERED:], ours])
            ours["workers"].append(worker.id)
        return ours

    def _worker_pass(self, worker: Any, ours: dict[str, Any]) -> Iterator[Any]:
        """Every nth batch, which DataLoader's turns among its workers put back in order."""
        _, jobs = self._resume(self._epochs, ours["start"]).begin(self._order)
        last: list[Job] = []

        def own() -> Iterator[Job]:
            job, number = next(jobs, None), 0
            while job is not None:
                following = next(jobs, None)
                if number % worker.num_workers == worker.id:
                    last.extend([job] if following is None else [])
                    yield job
                job, number = following, number + 1

        for job, batch in self._batches(own()):
            if last and job is last[0]:  # before it leaves: a loop that counts its batches asks for no more
                with self._worker_state.opened() as book:
                    for one in book["passes"]:
                        one["finished"] |= one["entry"] == ours["entry"]
            yield batch
