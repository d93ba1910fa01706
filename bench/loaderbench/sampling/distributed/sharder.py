"""A sampler's epoch as steps: the batches that all ranks take at one time. Every rank works out all of them."""

import copy
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import BatchSampler, SequentialSampler

from loaderbench.sampling.distributed.split import RankSplit, StepSizes
from loaderbench.sampling.metric_samplers import TupleSampler
from loaderbench.sampling.order import samplers_of

Read = Callable[[Any], Iterator[Any]]  # `order.batches`, for one epoch and position
Drop = Callable[[int], None]


class Step(NamedTuple):
    indices: Any
    own: slice | np.ndarray  # which of them are this rank's


def shards_itself(index_sampler: Any) -> bool:
    """Whether it is or holds a DistributedSampler, or a sampler with the mark of one or of Accelerate's."""
    return any(hasattr(one, "num_replicas") or hasattr(one, "num_processes") for one in samplers_of(index_sampler))


def is_fixed(index_sampler: Any) -> bool:
    """Whether every epoch has one order, which is how evaluation is told from training."""
    return isinstance(samplers_of(index_sampler)[-1], SequentialSampler | Sequence | np.ndarray | torch.Tensor)


def sharder(index_sampler: Any, batched: bool, split: RankSplit) -> "Sharder":
    if batched and type(index_sampler) is BatchSampler:
        return _Samples(index_sampler, batched, split)
    return (_Tuples if isinstance(index_sampler, TupleSampler) else Sharder)(index_sampler, batched, split)


class Sharder:
    """Gives a sampler's own batches to the ranks in turn. At the end, it halves the largest until they go round."""

    def __init__(self, sampler: Any, batched: bool, split: RankSplit) -> None:
        self.sampler = sampler
        self.batched = batched
        self.split = split
        self.drop_last = bool(getattr(sampler, "drop_last", False))

    def count_batches(self) -> int:
        ranks = self.split.ranks
        whole, rest = divmod(len(self.sampler), ranks)
        if self.drop_last or not rest:
            return whole
        if isinstance(self.sampler, Sequence) and self.batched:
            enough = len(self._halved([list(batch) for batch in self.sampler[-ranks - rest :]])) % ranks == 0
        else:  # reading the sampler might move it
            enough = self.batched and getattr(self.sampler, "batch_size", None) != 1
        return whole + (enough or (self.split.evaluates and self.split.rank < rest))

    def count_samples(self) -> int | None:
        """This rank's, if that is known without reading the sampler."""
        return None if self.batched else self.count_batches()

    def steps(self, read: Read, drop: Drop) -> Iterator[Any]:
        """The indices just before the position, as `read` gives them, and then each `Step`."""
        ranks = self.split.ranks
        batches = read(self.sampler)
        yield next(batches)
        held: list[list[Any]] = []
        for batch in filter(None, batches):
            held.append(batch)
            if len(held) == 2 * ranks:
                yield self._step(held[:ranks])
                del held[:ranks]
        held = held if self.drop_last else self._halved(held)
        if (rest := len(held) % ranks) and (self.drop_last or not self.split.evaluates):
            drop(0 if self.drop_last else sum(map(len, held[-rest:])))
            del held[-rest:]
        for at in range(0, len(held), ranks):
            yield self._step(held[at : at + ranks])

    def _step(self, batches: list[list[Any]]) -> Step:
        ends = [0, *accumulate(map(len, batches))]
        own = slice(*ends[self.split.rank : self.split.rank + 2]) if self.split.rank < len(batches) else slice(0, 0)
        return Step(list(chain.from_iterable(batches)), own)

    def _halved(self, batches: list[list[Any]]) -> list[list[Any]]:
        """The last batches, cut to a multiple of the ranks if they hold enough. A whole step is cut only if need be."""
        rest = len(batches) % self.split.ranks
        wanted = len(batches) + -rest % self.split.ranks
        for kept in (len(batches) - rest, 0):
            pieces = batches[kept:]
            if kept + sum(map(len, pieces)) >= wanted:
                while kept + len(pieces) < wanted:
                    at, largest = max(enumerate(pieces), key=lambda pair: len(pair[1]))
                    half = (len(largest) + 1) // 2
                    pieces[at : at + 1] = largest[:half], largest[half:]
                return batches[:kept] + pieces
        return batches


class _Samples(Sharder):
    """A step is the batch that one rank would take at the global batch size."""

    def _plan(self, count: int) -> StepSizes:
        return self.split.plan(count, self.sampler.batch_size, self.drop_last)

    def count_batches(self) -> int:
        return self.split.own_batches(self._plan(len(self.sampler.sampler)))

    def count_samples(self) -> int:
        return self.split.own_samples(self._plan(len(self.sampler.sampler)), self.sampler.batch_size)

    def steps(self, read: Read, drop: Drop) -> Iterator[Any]:
        size = self.sampler.batch_size * self.split.ranks
        batches = read(BatchSampler(self.sampler.sampler, size, drop_last=False))
        yield (passed := next(batches))
        if isinstance(passed, list):  # it is read as needed, so a resumed epoch may start inside a batch
            indices = chain.from_iterable(batches)
            batches = iter(lambda: list(islice(indices, size)), [])
        held: Any = next(batches, [])
        own = self.split.own(size)
        for batch in batches:
            if len(batch) < size:
                held = held + batch if isinstance(held, list) else np.concatenate([held, batch])
                break
            yield Step(held, own)
            held = batch
        plan = self._plan(len(held))
        drop(plan.dropped)
        for count in [size] * plan.whole + list(plan.tail):
            yield Step(held[:count], self.split.own(count))
            held = held[count:]


class _Tuples(Sharder):
    """A step is one global batch of pairs or triplets, of which a rank takes some anchors with their partners."""

    def _plan(self, anchors: int) -> StepSizes:
        return self.split.plan(anchors, self.sampler.anchors_per_batch, self.drop_last, borrows=False)

    def count_batches(self) -> int:
        return self.split.own_batches(self._plan(self.sampler.anchors))

    def count_samples(self) -> int:
        anchors = self.split.own_samples(self._plan(self.sampler.anchors), self.sampler.anchors_per_batch)
        return anchors * self.sampler.width

    def steps(self, read: Read, drop: Drop) -> Iterator[Any]:
        wide = copy.copy(self.sampler)
        wide.anchors_per_batch *= self.split.ranks
        batches = read(wide)
        yield next(batches)
        for batch in batches:
            places = np.arange(len(batch)).reshape(wide.width, -1)
            if self._plan(places.shape[1]).dropped:
                drop(len(batch))
            else:
                yield Step(np.array(batch), places[:, self.split.own(places.shape[1])].ravel())
