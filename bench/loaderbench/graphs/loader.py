"""What the graph loaders share: epochs of id batches, resuming, and making batches ahead on threads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from loaderbench.graphs.adjacency import Adjacency
from loaderbench.graphs.attributes import Attributes, Memory
from loaderbench.graphs.schedule import Schedule
from loaderbench.loading.workers.prefetch_policy import PrefetchPolicy
from loaderbench.loading.workers.threads import default_threads, in_process
from loaderbench.randomness import borrowed_globals, seed_globals
from loaderbench.sampling.batch_indices import BATCH, BatchIndices
from loaderbench.sampling.training_loops import EpochStart

_AHEAD = 2  # batches for each thread, so that none waits for the caller to wake


@dataclass
class Launcher:
    """Makes a pass's batches, in the two steps that `in_process` expects of a fetcher."""

    prepare: Callable[[BatchIndices], Any]
    finish: Callable[[Any], Data]
    source, shares = None, False

    def read_ahead(self, job: BatchIndices) -> None:
        """The graph is in memory."""


class GraphLoader(ABC):
    """Each pass is one epoch over `graph`, as it is when the pass begins."""

    def __init__(
        self,
        graph: Data,
        ids: Iterable[Any],
        seed: int | None,
        num_workers: int | None,
        transform: Callable[[Data], Any] | None,
    ) -> None:
        if num_workers is not None:
            check_whole("num_workers", num_workers, 0)
        self.graph, self.num_workers, self.transform = graph, num_workers, transform
        self._schedule, self._pace, self._memory = Schedule(ids, seed), PrefetchPolicy(), Memory()
        self._adjacency: Adjacency | None = None

    def __len__(self) -> int:
        return len(self._schedule)

    def __iter__(self) -> Iterator[Any]:
        return self._iterate(EpochStart(self, self._schedule))

    def _iterate(self, begin: EpochStart) -> Iterator[Any]:
        check_graph(self.graph)
        threads = default_threads(False) if self.num_workers is None else self.num_workers
        self._memory.spares = _AHEAD * threads + 3  # the caller holds up to two batches, and one is being handed over
        maker: Any = self._maker()
        cursor, jobs = self._schedule.start(begin, self._identity())
        threads = 0 if self._schedule.is_short else threads
        with closing(in_process(maker, jobs, self._pace, threads, _AHEAD * threads, 0)) as outcomes:
            for job, batch in outcomes:
                cursor.advance(job)
                if isinstance(batch, Exception):
                    raise batch
                if self.transform is not None:
                    with borrowed_globals():
                        seed_globals(job.batch_seed(BATCH))
                        batch = self.transform(batch)
                yield batch
        cursor.end()

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. Without it, each pass is the epoch after the last."""
        self._schedule.set_epoch(int(epoch))

    @property
    def epoch(self) -> int:
        """The epoch that the next pass runs."""
        return self._schedule.epoch

    def state_dict(self) -> dict[str, Any]:
        """Where the latest pass stands, counting only the batches that were taken from it."""
        return self._schedule.save()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Have the next pass go on from there."""
        self._schedule.load(state)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_memory": Memory(), "_adjacency": None}

    @abstractmethod
    def _maker(self) -> Launcher: ...

    def _identity(self) -> list[Any]:
        """What must be the same for an epoch to be taken up in its middle."""
        return [type(self).__name__, self.graph.num_nodes, self.graph.num_edges]

    def _current(self) -> tuple[Adjacency, Attributes]:
        edge_index, num_nodes = self.graph.edge_index, int(self.graph.num_nodes)
        if self._adjacency is None or not self._adjacency.describes(edge_index, num_nodes):
            self._adjacency = Adjacency(edge_index, num_nodes)
        return self._adjacency, Attributes(self.graph, self._memory)


def check_graph(graph: Any) -> None:
    if not isinstance(graph, Data):
        cure = "Call its to_homogeneous()." if hasattr(graph, "to_homogeneous") else "From a dataset, take dataset[0]."
        raise TypeError(f"graph is a {type(graph).__name__}, not one torch_geometric Data. {cure}")
    if "adj_t" in graph:
        raise ValueError("graph has adj_t. Give it edge_index alone, and pass transform=ToSparseTensor() here.")
    edges = graph.edge_index
    if not isinstance(edges, torch.Tensor) or edges.ndim != 2 or len(edges) != 2 or edges.is_floating_point():
        raise ValueError("graph.edge_index must be a 2 x E tensor of integers: sources, then targets. Transpose pairs.")


def check_whole(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool | np.bool_) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} is {value!r}. Use a whole number, {least} or more.")
