"""What `distributed=True` does to a TensorizedLoader."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
import torch
from torch.utils.data import DistributedSampler, IterableDataset, Subset, default_collate

from loaderbench.data.nesting import walk
from loaderbench.data.sharing import share_pixels
from loaderbench.loading.fetcher import Fetched, Fetcher
from loaderbench.loading.identity import identity
from loaderbench.loading.output import amended
from loaderbench.loading.workers.threads import Outcomes
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.distributed.epochs import DistributedEpochTracker
from loaderbench.sampling.distributed.sharder import shards_itself
from loaderbench.sampling.distributed.shards import Shard
from loaderbench.sampling.probe import probe
from loaderbench.sampling.sampler_state import Sampling
from loaderbench.system.process_group import on_many_ranks
from loaderbench.torch_internals import index_sampler, tree_map
from loaderbench.transforms.families.mix import Mix


def join_ranks(loader: Any) -> DistributedEpochTracker | None:
    """The loader's place among the ranks, or None if its sampler shards already."""
    if isinstance(loader.dataset, IterableDataset):
        raise ValueError(
            "distributed=True cannot split an IterableDataset, which has no indices. Have the dataset shard itself, "
            "as TensorizedIds(distributed=True) does, and leave the argument out here."
        )
    if on_many_ranks():
        share_pixels(loader.dataset)
    if shards_itself(index_sampler(loader)):
        return None
    subsets = (one for one in walk(loader.dataset) if isinstance(one, Subset))
    facts = {"the samples that Subset or random_split chose": "".join(probe(one.indices) for one in subsets)}
    epochs = DistributedEpochTracker(loader.seed, facts, identity)
    epochs.meet(Sampling.of(loader), needed=False)
    return epochs


def mixes(loader: Any) -> bool:
    return loader.collate_fn is default_collate and Mix.of(loader.batch_transform) is not None


class RankSampler(DistributedSampler[Any]):
    """A view of a distributed loader: the indices that this rank takes in its next epoch."""

    def __init__(self, loader: Any, epochs: DistributedEpochTracker) -> None:
        self._loader = loader
        self._epochs = epochs
        self.dataset = loader.dataset
        split = epochs.sharder(Sampling.of(loader)).split
        self.rank = split.rank
        self.num_replicas = split.ranks
        self.shuffle = not split.evaluates

    def __iter__(self) -> Iterator[Any]:
        for job in self._epochs.replay(Sampling.of(self._loader), self._loader.epoch, None, 0):
            yield from job.indices if isinstance(job.indices, list) else job.indices.tolist()

    def __len__(self) -> int:
        count = self._epochs.sharder(Sampling.of(self._loader)).count_samples()
        return sum(1 for _ in self) if count is None else count

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)


def by_step(outcomes: Outcomes, stand_ins: Fetcher | None, watch: Callable[[bool], None]) -> Outcomes:
    """Each outcome beside its whole step, so that the loader's position is the same on all ranks."""

    def watched(shard: Shard, outcome: Any) -> tuple[BatchIndices, Any]:
        watch(False)
        return _of_step(stand_ins, shard, outcome)

    with closing(outcomes):
        yield from starmap(watched, outcomes)  # no local here may keep a batch or an error alive
    watch(True)


def _of_step(stand_ins: Fetcher | None, shard: Shard, outcome: Any) -> tuple[BatchIndices, Any]:
    if isinstance(outcome, Exception):
        return shard.step, outcome
    if outcome.skipped and all(index in outcome.skipped for index in shard.indices[shard.own]):
        outcome.job = shard.take([])
        if stand_ins is not None:
            _stand_in(stand_ins, shard, outcome)
    elif shard.guest is not None and not (outcome.skipped and shard.indices[shard.guest] in outcome.skipped):
        outcome.work = amended(outcome.work, partial(tree_map, lambda field: field[shard.own], is_leaf=_is_field))
    return shard.step, outcome


def _is_field(value: Any) -> bool:
    return isinstance(value, torch.Tensor) or (isinstance(value, list | tuple) and isinstance(value[0], str | bytes))


def _stand_in(fetcher: Fetcher, shard: Shard, outcome: Fetched) -> None:
    """A rank that could read none of its samples repeats another's, or it would fall a step behind."""
    for start in range(0, len(shard.step), len(shard)):
        places = np.arange(start, min(start + len(shard), len(shard.step)))
        other = fetcher.finish(fetcher.prepare(shard.step.take(places)))
        if len(other.job):
            outcome.job = other.job
            outcome.work = other.work
            return
