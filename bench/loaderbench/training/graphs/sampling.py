"""Three ways to cut a view of a graph into training batches. Batch sizes count all ranks together."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import ignite.distributed as idist
import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler
from torch_geometric.data import Data

from loaderbench.arguments import whole_number
from loaderbench.graphs.cluster_loader import ClusterLoader
from loaderbench.graphs.neighbor_loader import NeighborLoader
from loaderbench.parallel.collectives import per_rank
from loaderbench.sampling.ids.dataset import TensorizedIds
from loaderbench.training.graphs.features import rows
from loaderbench.training.graphs.view import View

IdLoader = Callable[[Tensor, int, int], Any]  # from ids, a rank's batch size and a seed


def tensorized_ids(ids: Tensor, batch_size: int, seed: int) -> Any:
    return TensorizedIds(ids, batch_size, shuffle=True, seed=seed, distributed=idist.get_world_size() > 1)


def stock_ids(ids: Any, batch_size: int, seed: int) -> Any:
    ranks = idist.get_world_size()
    if ranks == 1:
        return DataLoader(ids, batch_size, shuffle=True)  # from torch's generator, which the trainer seeds each epoch
    return DataLoader(ids, batch_size, sampler=DistributedSampler(ids, ranks, idist.get_rank(), seed=seed))


@dataclass(frozen=True)
class FullGraph:
    """Every step runs on the whole graph, and scores `batch_size` training nodes; by default all of them."""

    batch_size: int | None = None
    ids: IdLoader = field(default=tensorized_ids, repr=False)

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            whole_number("batch_size", self.batch_size)

    def id_batches(self, targets: Tensor, seed: int) -> Any:
        everything = math.ceil(len(targets) / idist.get_world_size())
        return self.ids(targets, per_rank(self.batch_size) if self.batch_size else everything, seed)

    def loader(self, structure: Data, targets: Tensor, seed: int) -> Any:
        return self.id_batches(targets, seed)


@dataclass(frozen=True)
class Neighbours:
    """`batch_size` training nodes, and from each a sample of `fan_out` neighbours at each hop."""

    batch_size: int = 128
    fan_out: Sequence[int] = (10, 10)
    ids: IdLoader = field(default=tensorized_ids, repr=False)

    def __post_init__(self) -> None:
        whole_number("batch_size", self.batch_size)

    def id_batches(self, targets: Tensor, seed: int) -> Any:
        return self.ids(targets, per_rank(self.batch_size), seed)

    def loader(self, structure: Data, targets: Tensor, seed: int) -> Any:
        return NeighborLoader(structure, self.fan_out, ids=self.id_batches(targets, seed), seed=seed)


@dataclass(frozen=True)
class Clusters:
    """`batch_size` of the graph's `parts`, with the training nodes that they happen to hold."""

    batch_size: int = 20
    parts: int = 100

    def __post_init__(self) -> None:
        whole_number("batch_size", self.batch_size)
        whole_number("parts", self.parts)

    def loader(self, structure: Data, targets: Tensor, seed: int) -> Any:
        parts, many = min(self.parts, structure.num_nodes), idist.get_world_size() > 1
        return ClusterLoader(structure, parts, per_rank(self.batch_size), shuffle=True, distributed=many, seed=seed)


Sampling = FullGraph | Neighbours | Clusters
_SAMPLINGS: dict[str, Any] = {"full": FullGraph, "neighbours": Neighbours, "clusters": Clusters}


def choose_sampling(sampling: str, ids: IdLoader, batch_size: int | None) -> Sampling:
    """By the name that the notebook takes."""
    if sampling not in _SAMPLINGS:
        raise ValueError(f"sampling is {sampling!r}. Choose from {', '.join(_SAMPLINGS)}.")
    size = {} if batch_size is None else {"batch_size": batch_size}
    return _SAMPLINGS[sampling](**size, **({} if sampling == "clusters" else {"ids": ids}))


@dataclass(frozen=True)
class ViewBatches:
    """One epoch of a sampling's loader, each batch filled in from the view."""

    view: View
    loader: Any

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[View]:
        x, edge_index, targets, labels = self.view
        label_of = labels.new_full(x.shape[:1], -1).index_put_((targets,), labels)
        for batch in self.loader:
            if isinstance(batch, torch.Tensor):
                yield View(x, edge_index, batch, label_of[batch])
            else:
                found = label_of[batch.n_id[: batch.batch_size]]
                scored = (found >= 0).nonzero()[:, 0]
                yield View(rows(x, batch.n_id), batch.edge_index, scored, found[scored])
