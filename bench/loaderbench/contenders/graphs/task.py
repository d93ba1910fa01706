"""What stands for the dataset in a graph loader's `Job`, and what its contenders share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import torch

from loaderbench.contenders.contender import Batches, Contender, EpochLoader, Job, UnsupportedError

LABELS = "y"


@dataclass(frozen=True)
class Ids:
    """Ids to batch: a tensor, a list, or a tensor for each node type."""

    ids: torch.Tensor | list[int] | dict[str, torch.Tensor]

    def __len__(self) -> int:
        return sum(map(len, self.ids.values())) if isinstance(self.ids, dict) else len(self.ids)


@dataclass(frozen=True)
class NeighborTask:
    """Every node is a seed. `edge_index` is sorted by target, and each of `attributes` is gathered for each batch."""

    num_nodes: int
    edge_index: torch.Tensor
    attributes: dict[str, torch.Tensor]
    fanouts: tuple[int, ...]

    def __len__(self) -> int:
        return self.num_nodes

    @property
    def features(self) -> dict[str, torch.Tensor]:
        return {key: values for key, values in self.attributes.items() if key != LABELS}

    def starts(self) -> torch.Tensor:
        """Where the edges into each node begin."""
        return torch.searchsorted(self.edge_index[1], torch.arange(self.num_nodes + 1))


class GraphContender(Contender):
    tasks: tuple[type, ...] = (Ids, NeighborTask)
    workers_optional = True

    def __init__(self, job: Job) -> None:
        if not isinstance(job.dataset, self.tasks):
            raise UnsupportedError("It is entered for neighbour sampling only.")
        super().__init__(job)

    @abstractmethod
    def sampling_loader(self, task: NeighborTask, workers: int) -> Any: ...

    def id_loader(self, task: Ids, workers: int) -> Any:
        raise NotImplementedError

    def seeds_of(self, batch: Any) -> Any:
        return range(batch.batch_size)

    def loader(self, workers: int) -> Batches:
        task = self.job.dataset
        samples = isinstance(task, NeighborTask)
        loader = self.sampling_loader(task, workers) if samples else self.id_loader(task, workers)
        seeds_of = self.seeds_of if samples else _each_id  # for the timer to count
        return EpochLoader(lambda _: ((seeds_of(batch), batch) for batch in loader), self.job.batches)

    def warm_up(self, workers: int) -> int:
        return 4 * workers + 16  # until its allocator has all the memory that it will use again

    def batching(self, workers: int) -> dict[str, Any]:
        """The arguments of a DataLoader."""
        return {
            "batch_size": self.job.batch_size,
            "shuffle": self.job.shuffle,
            "num_workers": workers,
            "persistent_workers": workers > 0,
        }


def _each_id(batch: Any) -> range:
    return range(sum(map(torch.numel, batch.values())) if isinstance(batch, dict) else batch.numel())
