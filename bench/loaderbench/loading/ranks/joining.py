"""What `distributed=True` does to a TensorizedLoader."""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import ConcatDataset, DistributedSampler, IterableDataset, Subset, default_collate

from loaderbench.data.sharing import share_pixels
from loaderbench.loading.identity import identity
from loaderbench.loading.probe import probe
from loaderbench.loading.ranks.progress import SharedProgress
from loaderbench.loading.ranks.steps import shards_itself
from loaderbench.loading.transforms.mix import Mix
from loaderbench.process_group import on_many_ranks


def join(loader: Any) -> SharedProgress | None:
    """The loader's place among the ranks, or None if its sampler shards already."""
    if isinstance(loader.dataset, IterableDataset):
        raise ValueError(
            "distributed=True cannot split an IterableDataset, which has no indices. Have the data set shard itself, "
            "as TensorizedIds(distributed=True) does, and leave the argument out here."
        )
    if on_many_ranks():
        share_pixels(loader.dataset)
    if shards_itself(loader._index_sampler):
        return None
    facts = {"the samples that Subset or random_split chose": _choices(loader.dataset)}
    progress = SharedProgress(loader.seed, facts, identity, _mixes)
    progress.meet(loader, needed=False)
    return progress


def _choices(dataset: Any) -> str:
    if isinstance(dataset, Subset):
        return probe(dataset.indices) + _choices(dataset.dataset)
    return "".join(map(_choices, dataset.datasets)) if isinstance(dataset, ConcatDataset) else ""


def _mixes(loader: Any) -> bool:
    return loader.collate_fn is default_collate and Mix.of(loader.batch_transform) is not None


class RankSampler(DistributedSampler[Any]):
    """A view of a distributed loader: the indices that this rank takes in its next epoch."""

    def __init__(self, loader: Any) -> None:
        self._loader, self.dataset = loader, loader.dataset
        split = loader._progress.dealer(loader).split
        self.rank, self.num_replicas, self.shuffle = split.rank, split.ranks, not split.evaluates

    def __iter__(self) -> Iterator[Any]:
        for share in self._loader._progress.replay(self._loader, self._loader.epoch, None, 0):
            indices = share.indices[share.own]
            yield from indices if isinstance(indices, list) else indices.tolist()

    def __len__(self) -> int:
        count = self._loader._progress.dealer(self._loader).count_samples()
        return sum(1 for _ in self) if count is None else count

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)
