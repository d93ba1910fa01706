"""Which samples make each batch of an epoch."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from loaderbench.randomness import GlobalStates, derive
from loaderbench.sampling.metric_samplers import PairSampler, TripletSampler
from loaderbench.sampling.remote.windows import in_windows

# These decide a whole epoch when it starts, so they can be read in one go.
_FINITE = (RandomSampler, SubsetRandomSampler, WeightedRandomSampler, DistributedSampler)
_END = object()


def samplers_of(batch_sampler: Any) -> list[Any]:
    """A sampler and those that it wraps."""
    inner = getattr(batch_sampler, "sampler", None)
    return [batch_sampler] if inner is None else [batch_sampler, *samplers_of(inner)]


def is_custom(index_sampler: Any) -> bool:
    """Whether it might draw from NumPy's or Python's global generator."""
    return any(type(one) not in (BatchSampler, SequentialSampler, *_FINITE) for one in samplers_of(index_sampler))


def batches(
    index_sampler: Any, batched: bool, seeds: Sequence[int], epoch: int, start: int, dataset: Any = None
) -> Iterator[Any]:
    """Each batch's indices, from position `start` on. Before them come the indices just before that position.

    `seeds` stand in for torch's, NumPy's and Python's global generators, of which the sampler gets private ones. A
    remote `dataset` that is larger than its cache has its shuffles arranged in windows.
    """
    keys = [derive(seed, epoch, -1) for seed in seeds]
    if not batched:
        return _from(([index] for index in _one_by_one(index_sampler, keys)), start)
    if type(index_sampler) in (PairSampler, TripletSampler) and index_sampler.sampler is None:
        return _from(iter(_with_generator(index_sampler, keys[0])), start)
    if type(index_sampler) is not BatchSampler:
        return _from(map(list, privately(index_sampler, keys)), start)
    order = _whole_epoch(index_sampler.sampler, keys)
    if order is None:
        return _from(privately(index_sampler, keys), start)
    order = in_windows(order, index_sampler.sampler, dataset, keys[0])
    return _slices(order, index_sampler.batch_size, index_sampler.drop_last, start)


def _one_by_one(sampler: Any, keys: list[int]) -> Iterator[Any]:
    """As `privately`. torch's own samplers are spared the swapping of generators, which outweighs a small sample."""
    if type(sampler) is SequentialSampler:
        yield from sampler
    else:
        yield from _with_generator(sampler, keys[0]) if type(sampler) in _FINITE else privately(sampler, keys)


def _whole_epoch(sampler: Any, keys: list[int]) -> np.ndarray | None:
    if type(sampler) is SequentialSampler:
        return np.arange(len(sampler))
    plain = type(sampler) is RandomSampler and not sampler.replacement and sampler.generator is None
    if plain and len(sampler) == len(sampler.data_source):
        return np.random.RandomState(np.random.PCG64(keys[0])).permutation(len(sampler))  # its stream is frozen
    if type(sampler) not in _FINITE:
        return None
    if type(sampler) is SubsetRandomSampler and np.asarray(sampler.indices[:1]).dtype.kind not in "iu":
        return None
    return np.fromiter(_with_generator(sampler, keys[0]), np.int64)


def _with_generator(sampler: Any, seed: int) -> Any:
    """A sampler that draws what `sampler` would from the global generator with that seed, and leaves that alone."""
    if type(sampler) is DistributedSampler or sampler.generator is not None:
        return sampler
    private = copy.copy(sampler)
    private.generator = torch.Generator().manual_seed(seed)
    if type(sampler) is RandomSampler:  # which seeds a generator of its own from the global one
        private.generator.manual_seed(draw_seed(private.generator))
    return private


def draw_seed(generator: torch.Generator | None) -> int:
    device = "cpu" if generator is None else generator.device
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))


def _slices(order: np.ndarray, size: int, drop_last: bool, start: int) -> Iterator[np.ndarray]:
    yield order[:start]
    for at in range(start, len(order) - (size - 1) * drop_last, size):
        yield order[at : at + size]


def _from(all_batches: Iterator[list[Any]], start: int) -> Iterator[list[Any]]:
    passed: list[Any] = []
    while start > 0 and (batch := next(all_batches, None)) is not None:
        passed = batch[:start]
        rest = batch[start:]
        start -= len(batch)
        if rest:
            yield from (passed, rest)
            break
    else:
        yield passed
    yield from all_batches


def privately(sampler: Iterable[Any], keys: list[int]) -> Iterator[Any]:
    """Read a sampler no earlier than DataLoader would, with global generators that nothing else draws from."""
    own = GlobalStates.seeded(*keys)
    items = None
    while True:
        callers = GlobalStates.current()
        own.install()
        try:
            items = iter(sampler) if items is None else items
            taken = next(items, _END)  # not islice: Lightning's wrapper starts again at each iter()
        finally:
            own = GlobalStates.current()
            callers.install()
        if taken is _END:
            return
        yield taken
