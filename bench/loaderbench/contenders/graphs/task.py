"""What stands for the dataset in a graph loader's `Job`, and what its contenders share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from loaderbench.contenders.contender import Batches, Contender, Job, UnsupportedError


@dataclass(frozen=True)
class Ids:
    """Ids to batch: a tensor, a list, or a tensor for each node type."""

    ids: torch.Tensor | list[int] | dict[str, torch.Tensor]

    def __len__(self) -> int:
        return sum(map(len, self.ids.values())) if isinstance(self.ids, dict) else len(self.ids)


@dataclass(frozen=True)
class Sampling:
    """Every node is a seed. `edge_index` is sorted by target, and each of `attributes` is gathered for each batch."""

    num_nodes: int
    edge_index: torch.Tensor
    attributes: dict[str, torch.Tensor]
    fanouts: tuple[int, ...]

    def __len__(self) -> int:
        return self.num_nodes

    def starts(self) -> torch.Tensor:
        """Where the edges into each node begin."""
        return torch.searchsorted(self.edge_index[1], torch.arange(self.num_nodes + 1))


@dataclass(frozen=True)
class Counted:
    """A loader whose batches come with their seeds, for the timer to count."""

    loader: Any
    seeds_of: Callable[[Any], Any]
    length: int

    def __iter__(self) -> Iterator[Any]:
        for batch in self.loader:
            yield self.seeds_of(batch), batch

    def __len__(self) -> int:
        return self.length


class GraphContender(Contender):
    tasks: tuple[type, ...] = (Ids, Sampling)

    def __init__(self, job: Job) -> None:
        if not isinstance(job.dataset, self.tasks):
            raise UnsupportedError("It is entered for neighbour sampling only.")
        super().__init__(job)

    @abstractmethod
    def sampling_loader(self, task: Sampling, workers: int) -> Any: ...

    def id_loader(self, task: Ids, workers: int) -> Any:
        raise NotImplementedError

    def seeds_of(self, batch: Any) -> Any:
        return range(batch.batch_size)

    def loader(self, workers: int) -> Batches:
        task = self.job.dataset
        if isinstance(task, Sampling):
            return Counted(self.sampling_loader(task, workers), self.seeds_of, self.job.batches)
        return Counted(self.id_loader(task, workers), _each_id, self.job.batches)

    def worker_counts(self) -> list[int]:
        return [0, *super().worker_counts()]

    def warm_up(self, workers: int) -> int:
        return 2 * workers + 2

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
