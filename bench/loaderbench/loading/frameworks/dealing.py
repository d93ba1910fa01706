"""One epoch of a loader as one process sees it, when a library deals the batches to several."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, tee
from typing import Any, Protocol

import numpy as np

from loaderbench.loading.frameworks.position import first_jobs, load_jobs
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.sampling.batch_indices import BatchIndices


class Shard(Protocol):
    """A batch sampler that gives one process its share of another's batches."""

    batch_sampler: Any
    batch_size: int | None
    num_processes: int
    process_index: int
    split_batches: bool

    def __iter__(self) -> Iterator[list[Any]]: ...


class DealtEpoch:
    """Samples keep their positions in the loader's own order, and with those their augmentations.

    The library reads ahead, so the loader's position moves only with `take_step`.
    """

    def __init__(self, loader: TensorizedLoader, shard: Shard | None, batches_per_step: int, pads: bool) -> None:
        self._loader = loader
        self._shard = shard
        self._batches_per_step = batches_per_step
        self._pads = pads
        self._skipped: dict[Any, str] = {}
        self.step: list[BatchIndices] = []  # the batches of all processes in the latest step
        self.repeats_first_step = False

    def begin(self) -> Iterator[Any]:
        """This process's batches. If `repeats_first_step`, the first of them is not to be used."""
        self._cursor, jobs = self._loader.begin_epoch()
        jobs, self._untaken = tee(jobs)
        if self._cursor.position.samples and self._pads:
            first_step = self._first_step()  # the last step is padded from it
            self.repeats_first_step = bool(first_step)
            jobs = chain(first_step, jobs)
        own = jobs if self._shard is None else self._share(self._shard, jobs)
        return self._readable(own) if self._loader.skip_bad else load_jobs(self._loader, own)

    def take_step(self) -> None:
        self.step = list(islice(self._untaken, self._batches_per_step))
        for job in self.step:
            self._cursor.advance(job)
        if self._shard is None and self.step and self._is_lost(self.step[0]):
            self.take_step()

    def take_rest(self) -> None:
        """Count the batches that are too few for another step."""
        for job in self._untaken:
            self._cursor.advance(job)

    def end(self) -> None:
        self.take_rest()
        self._cursor.end()

    def count_own_samples(self) -> int:
        """The rows of this process's latest batch that come before any padding."""
        assert self._shard is not None
        rank = self._shard.process_index
        if self._shard.split_batches:
            size = (self._shard.batch_size or 0) // self._shard.num_processes
            indices = self.step[0].indices[rank * size : (rank + 1) * size]
        else:
            indices = self.step[rank].indices if rank < len(self.step) else []
        return sum(index not in self._skipped for index in indices)

    def _first_step(self) -> list[BatchIndices]:
        with suppress(ValueError):  # the sampler cannot repeat it, so the padding may as well be other samples
            jobs = first_jobs(self._loader, self._cursor.position.epoch, self._batches_per_step)
            if len(jobs) == self._batches_per_step and len(jobs[-1]) == len(jobs[0]):
                return jobs
        return []

    def _share(self, shard: Shard, jobs: Iterable[BatchIndices]) -> Iterator[BatchIndices]:
        """Have the shard deal (position, index) pairs as it would deal indices."""
        batched = self._loader.batch_sampler is not None
        latest: list[BatchIndices] = []

        def pairs() -> Iterator[list[tuple[int, Any]]]:
            for job in jobs:
                latest[:] = [job]
                indices = job.indices.tolist() if isinstance(job.indices, np.ndarray) else job.indices
                start = job.positions[0] if len(job) else 0
                yield list(enumerate(indices, start)) if batched else [(start, index) for index in indices[0]]

        shard = copy.copy(shard)
        shard.batch_sampler = _Batches(pairs(), shard.batch_size)
        for batch in shard:
            indices = [index for _, index in batch] if batched else [[index for _, index in batch]]
            start = batch[0][0] if batch else 0
            yield BatchIndices(latest[0].key, range(start, start + len(indices)), indices)

    def _readable(self, jobs: Iterator[BatchIndices]) -> Iterator[Any]:
        """With `skip_bad`. On several processes, a batch that is lost whole is replaced, to keep them in step."""
        loader = copy.copy(self._loader)
        loader.skipped = self._skipped  # of this epoch alone
        jobs, expected = tee(jobs)
        batch = None
        for batch in load_jobs(loader, jobs):
            self._loader.skipped.update(self._skipped)
            while self._is_lost(next(expected)):
                if self._shard is not None:
                    yield copy.deepcopy(batch)
            yield batch
        self._loader.skipped.update(self._skipped)
        for _ in expected if self._shard is not None else ():
            if batch is None:
                raise OSError("This process can read none of its samples. loader.skipped has the reasons.")
            yield copy.deepcopy(batch)

    def _is_lost(self, job: BatchIndices) -> bool:
        return bool(self._skipped) and all(index in self._skipped for index in job.indices)


class _Batches:
    def __init__(self, batches: Iterator[list[Any]], batch_size: int | None) -> None:
        self._batches = batches
        self.batch_size = batch_size

    def __iter__(self) -> Iterator[list[Any]]:
        return self._batches
