"""`TensorizedIds`: an iterable dataset whose items are whole batches of ids."""

import copy
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from multiprocessing.context import get_spawning_popen
from typing import Any

import torch
from torch.utils.data import BatchSampler, IterableDataset, RandomSampler, SequentialSampler, get_worker_info

from loaderbench.arguments import whole_number
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.distributed.epochs import DistributedEpochTracker
from loaderbench.sampling.epochs import EpochTracker, check_version, checked_seed, whole_step
from loaderbench.sampling.ids.table import IdTable
from loaderbench.sampling.ids.worker_state import SharedState, WorkerGroup, WorkerState
from loaderbench.sampling.position import Position
from loaderbench.sampling.sampler_state import Sampling
from loaderbench.sampling.training_loops import EpochStart
from loaderbench.system.process_group import has_group

_ROWS_AT_ONCE = 1 << 16
_MOST_AT_ONCE = 256  # batches
_MOST_PREFETCHED = 4  # batches a worker. One that is asked for more than these and another serves more than a peek


class TensorizedIds(IterableDataset[Any]):
    """Batches of ids from a tensor or a dict of tensors, on their own device and of their own type.

    Iterate it directly, or in `DataLoader(ids, batch_size=None)` with any workers. The order and the epochs are those
    of `TensorizedLoader`.

    Args:
        ids: with a dict, a batch is a dict in the same key order, without the keys of which it holds no id.
        batch_size: ids in a batch, of all keys together.
        shuffle: draw a new order for each epoch.
        drop_last: leave out a short last batch.
        seed: fixes the order. None follows `torch.manual_seed`.
        distributed: give each rank its share of every step.

    Example:
        ```python
        for ids in lb.TensorizedIds(torch.arange(1000), batch_size=256, shuffle=True):
            assert len(ids) <= 256
        ```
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
        batch_size = whole_number("batch_size", batch_size)
        self._table = IdTable(ids)
        self._workers = WorkerState()
        self._entry = 0  # the latest change by workers that this copy has heard of
        self._worker_iterators = 0
        self._private = get_worker_info() is not None  # built by a worker, and the others have no part in it
        rows = range(len(self._table))
        sampler = RandomSampler(rows) if shuffle and rows else SequentialSampler(rows)
        self._sampling = Sampling(BatchSampler(sampler, batch_size, bool(drop_last)), dataset=rows)
        seed = checked_seed(seed) if shuffle or seed is not None else 0
        self._epochs = EpochTracker(seed)
        if distributed:
            self._epochs = DistributedEpochTracker(seed, {"their ids": self._table.identity()})
            self._epochs.meet(self._sampling, needed=has_group())
        self._epochs.roots(self._sampling)  # now, since workers must find the seed drawn and the ranks agreed

    @property
    def batch_size(self) -> int:
        return self._sampling.index_sampler.batch_size

    @property
    def dropped(self) -> int:
        """The ids that an epoch leaves out, because they are too few for another step on every rank."""
        if not isinstance(self._epochs, DistributedEpochTracker):
            return 0
        split = self._epochs.sharder(self._sampling).split
        return split.plan(len(self._table), self.batch_size, self._sampling.index_sampler.drop_last).dropped

    @property
    def epoch(self) -> int:
        """The epoch that the next iterator runs."""
        self._hear_workers()
        return self._epochs.next_epoch(self._sampling)

    @property
    def tracker(self) -> EpochTracker:
        """For a loader that takes its batches from these ids."""
        return self._epochs

    def __len__(self) -> int:
        return self._epochs.count_batches(self._sampling)

    def __iter__(self) -> Iterator[Any]:
        worker = None if self._private else get_worker_info()
        if worker is None:
            return self._iterate(EpochStart(self, self._epochs))
        return self._iterate_in_worker(worker, self._join_workers(worker))

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iterator's epoch. Without it, each runs the epoch after the last."""
        with self._synced(moves=True):
            self._epochs.set_epoch(int(epoch))

    def move_to(self, start: Position) -> None:
        """For a loader that takes its batches from these ids: have the next iterator start exactly there."""
        with self._synced(moves=True):
            self._epochs.move_to(start)

    def state_dict(self, batches: int | None = None) -> dict[str, Any]:
        """Where the loop over these ids stands. Workers run ahead of you, so inside an epoch of theirs give `batches`,
        the number that you have taken from it."""
        group = self._hear_workers().owner()
        epochs = self._epochs
        if group is not None:
            if batches is None and not group.finished:
                warnings.warn(
                    "DataLoader's workers do not tell how far you are in their epoch, so this state repeats it. "
                    "Call state_dict(batches=N) with the number of batches taken from it.",
                    stacklevel=2,
                )
            start = replace(group.start, next_epoch=epochs.iterations.upcoming.epoch)
            epochs = copy.deepcopy(epochs)
            if batches is None and group.finished:
                epochs.move_to(start.following())
            else:
                epochs.move_to(epochs.batches_from(self._sampling, replace(start, skip=start.skip + (batches or 0)))[0])
        return {**epochs.state(self._sampling), "ids": self._table.identity()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Have the next iterator go on from there."""
        check_version(state, "TensorizedIds")
        if state.get("ids") != self._table.identity():
            raise ValueError(
                "The state was saved with other ids. Build the same ones, or start a new epoch with set_epoch instead."
            )
        with self._synced(moves=True):
            self._epochs.restore(self._sampling, state)

    def __getstate__(self) -> dict[str, Any]:
        spawning = get_spawning_popen() is not None
        if spawning and isinstance(self._epochs, DistributedEpochTracker) and has_group():
            self._epochs.meet(self._sampling)
        self._hear_workers()
        state = {**vars(self), "_epochs": copy.deepcopy(self._epochs)}
        return state if spawning else {**state, "_workers": None, "_entry": 0}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _workers=state["_workers"] or WorkerState())

    def _iterate(self, start: EpochStart) -> Iterator[Any]:
        self._hear_workers()
        cursor, batches = start(self._sampling)
        watch = self._epochs.watch(cursor) if isinstance(self._epochs, DistributedEpochTracker) else None
        for number, (batch, ids) in enumerate(self._gather(batches)):
            if number < 2:  # workers must learn of this iterator, and then that it is no peek
                with self._synced(moves=True):
                    cursor.advance(whole_step(batch))
            else:
                cursor.advance(whole_step(batch))
            yield ids
            if watch:
                watch(False)
        if watch:
            watch(True)
        with self._synced(moves=True):
            cursor.end()

    def _gather(self, batches: Iterator[BatchIndices]) -> Iterator[tuple[BatchIndices, Any]]:
        count = min(_ROWS_AT_ONCE // self.batch_size + 1, _MOST_AT_ONCE)
        while some := list(islice(batches, count)):
            yield from zip(some, self._table.batches([batch.indices for batch in some]), strict=True)

    def _hear_workers(self) -> SharedState:
        with self._synced() as shared:
            return shared

    @contextmanager
    def _synced(self, moves: bool = False) -> Iterator[SharedState]:
        """Hear of the workers' iterators first, and afterwards tell them if the next one `moves`."""
        if not self._workers.exists():
            yield SharedState()
            return
        with self._workers.opened() as shared:
            if shared.entry != self._entry:
                self._entry = shared.entry
                shared.pass_to(self._epochs)
            yield shared
            if moves:
                shared.take_from(self._epochs)

    def _join_workers(self, worker: Any) -> WorkerGroup:
        """The group that the workers of this iterator form. If it is the first, it begins the next epoch for them."""
        self._worker_iterators += 1
        name = [worker.seed - worker.id, worker.num_workers, self._worker_iterators]
        with self._workers.opened() as shared:
            group = next((one for one in reversed(shared.groups) if one.name == name), None)
            if group is None or worker.id in group.workers:  # reseeding torch gives a new group an old one's seed
                group = shared.begin(name, self._epochs, self._sampling)
            group.workers.append(worker.id)
        self._epochs.seeds = group.seeds
        return group

    def _iterate_in_worker(self, worker: Any, group: WorkerGroup) -> Iterator[Any]:
        """Every nth batch, which DataLoader's turns among its workers put back in order."""
        start, batches = self._epochs.batches_from(self._sampling, group.start)
        last = len(self) - start.batches - 1
        if start.samples:  # the batch size may have changed since
            batches = iter(rest := list(batches))
            last = len(rest) - 1
        heard = self._workers.version()
        for turn, (_, ids) in enumerate(self._gather(islice(batches, worker.id, None, worker.num_workers))):
            is_last = turn * worker.num_workers + worker.id == last
            # Before the batch leaves, since a loop that counts its batches asks for no more.
            if is_last or turn == _MOST_PREFETCHED + 1 or heard != self._workers.version():
                with self._workers.opened() as shared:
                    shared.advance(group.entry, is_last, beyond_peek=turn > _MOST_PREFETCHED)
                heard = self._workers.version()
            yield ids
        with self._workers.opened() as shared:
            shared.end(group.entry)
