"""One epoch of a loader as one process sees it, when Accelerate shards the batches among several."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, tee
from typing import Any

import numpy as np
from accelerate.data_loader import BatchSamplerShard

from loaderbench.loading.iterator import LoaderIterator
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.position import Cursor
from loaderbench.sampling.sampler_state import Sampling


class ShardedEpoch:
    """Samples keep their positions in the loader's own order, and with those their augmentations.

    Accelerate reads ahead, so the loader's position moves only with `take_step`.
    """

    def __init__(
        self, loader: TensorizedLoader, shard: BatchSamplerShard | None, batches_per_step: int, pads: bool
    ) -> None:
        self._loader = loader
        self._shard = shard
        self._batches_per_step = batches_per_step
        self._pads = pads
        self._skipped: dict[Any, str] = {}
        self.step: list[BatchIndices] = []  # the batches of all processes in the latest step
        self.repeats_first_step = False

    def begin(self) -> Iterator[Any]:
        """This process's batches. If `repeats_first_step`, the first of them is not to be used."""
        self._cursor, batches = self._loader.begin_epoch()
        batches, self._untaken = tee(batches)
        if self._cursor.position.samples and self._pads:
            first_step = self._first_step()  # the last step is padded from it
            self.repeats_first_step = bool(first_step)
            batches = chain(first_step, batches)
        own = batches if self._shard is None else self._own_shard(self._shard, batches)
        return self._readable(own) if self._loader.skip_bad else _load(self._loader, own)

    def take_step(self) -> None:
        self.step = list(islice(self._untaken, self._batches_per_step))
        for batch in self.step:
            self._cursor.advance(batch)
        if self._shard is None and self.step and self._is_lost(self.step[0]):
            self.take_step()

    def take_rest(self) -> None:
        """Count the batches that are too few for another step."""
        for batch in self._untaken:
            self._cursor.advance(batch)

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
            numbers = range(self._batches_per_step)
            batches = self._loader.tracker.replay(Sampling.of(self._loader), self._cursor.position.epoch, numbers, 0)
            if len(batches) == self._batches_per_step and len(batches[-1]) == len(batches[0]):
                return batches
        return []

    def _own_shard(self, shard: BatchSamplerShard, batches: Iterable[BatchIndices]) -> Iterator[BatchIndices]:
        """Have the shard split (position, index) pairs as it would split indices."""
        batched = self._loader.batch_sampler is not None
        latest: list[BatchIndices] = []

        def pairs() -> Iterator[list[tuple[int, Any]]]:
            for whole in batches:
                latest[:] = [whole]
                indices = whole.indices.tolist() if isinstance(whole.indices, np.ndarray) else whole.indices
                start = whole.positions[0] if len(whole) else 0
                yield list(enumerate(indices, start)) if batched else [(start, index) for index in indices[0]]

        shard = copy.copy(shard)
        shard.batch_sampler = _BatchSampler(pairs(), shard.batch_size)
        for batch in shard:
            indices = [index for _, index in batch] if batched else [[index for _, index in batch]]
            start = batch[0][0] if batch else 0
            yield BatchIndices(latest[0].key, range(start, start + len(indices)), indices)

    def _readable(self, batches: Iterator[BatchIndices]) -> Iterator[Any]:
        """With `skip_bad`. On several processes, a batch that is lost whole is replaced, to keep them in step."""
        loader = copy.copy(self._loader)
        loader.skipped = self._skipped  # of this epoch alone
        batches, expected = tee(batches)
        batch = None
        for batch in _load(loader, batches):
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

    def _is_lost(self, batch: BatchIndices) -> bool:
        return bool(self._skipped) and all(index in self._skipped for index in batch.indices)


def _load(loader: TensorizedLoader, batches: Iterator[BatchIndices]) -> Iterator[Any]:
    """Their batches. The loader does not move."""
    return LoaderIterator(loader, lambda: (Cursor.detached(), batches))


@dataclass
class _BatchSampler:
    batches: Iterator[list[Any]]
    batch_size: int | None

    def __iter__(self) -> Iterator[list[Any]]:
        return self.batches
