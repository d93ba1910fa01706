"""What the graph loaders share: epochs of id batches, resuming, and making batches ahead on threads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import torch
from torch_geometric.data import Data

from loaderbench.arguments import whole_number
from loaderbench.graphs.adjacency import Adjacency
from loaderbench.graphs.attributes import AttributeBuffers, Attributes
from loaderbench.graphs.epochs import GraphEpochTracker
from loaderbench.loading.workers.prefetch_policy import PrefetchPolicy
from loaderbench.randomness import borrowed_globals, seed_globals
from loaderbench.sampling.batch_indices import BATCH, BatchIndices
from loaderbench.sampling.training_loops import EpochStart
from loaderbench.system.machine import cores_per_rank
from loaderbench.system.thread_pool import run_ahead

_AHEAD = 2  # batches for each thread, so that none waits for the caller to wake
_MOST_THREADS = 4  # by default; these saturate the memory


class BatchMaker(NamedTuple):
    """The two steps that make a batch of one epoch."""

    prepare: Callable[[BatchIndices], Any]  # on any thread
    finish: Callable[[Any], Data]  # on the caller's


class GraphLoader(ABC):
    """Each iterator is one epoch over `graph`, as it is when the epoch begins. Its threads end with it."""

    def __init__(
        self,
        graph: Data,
        ids: Iterable[Any],
        seed: int | None,
        num_workers: int | None,
        transform: Callable[[Data], Any] | None,
    ) -> None:
        self.graph = graph
        self.num_workers = None if num_workers is None else whole_number("num_workers", num_workers, 0)
        self.transform = transform
        self._epochs = GraphEpochTracker(ids, seed)
        self._prefetch = PrefetchPolicy()
        self._buffers = AttributeBuffers()
        self._adjacency: Adjacency | None = None

    def __len__(self) -> int:
        return len(self._epochs)

    def __iter__(self) -> Iterator[Any]:
        return self._iterate(EpochStart(self, self._epochs))

    def _iterate(self, begin: EpochStart) -> Iterator[Any]:
        check_graph(self.graph)
        self._buffers.spares = _AHEAD * self._threads + 3  # the caller holds two, and one is being handed over
        prepare, finish = self._batch_maker()
        cursor, batches = self._epochs.start(begin, self._identity())

        def timed(indices: BatchIndices) -> Any:
            started = perf_counter()
            prepared = prepare(indices)
            self._prefetch.count(perf_counter() - started)
            return prepared

        def deliver(indices: BatchIndices, prepared: Callable[[], Any]) -> Any:
            cursor.advance(indices)  # a batch that fails counts as taken
            batch = finish(prepared())
            if self.transform is None:
                return batch
            with borrowed_globals():
                seed_globals(indices.batch_seed(BATCH))
                return self.transform(batch)

        threads = 0 if self._epochs.is_short else self._threads
        while not (threads and self._prefetch.slow) and (indices := next(batches, None)) is not None:
            yield deliver(indices, partial(timed, indices))
        if threads and self._prefetch.slow:
            with closing(run_ahead(timed, batches, threads, _AHEAD * threads)) as tasks:
                for indices, task in tasks:
                    yield deliver(indices, task.outcome)
        cursor.end()

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iterator's epoch. Without it, each runs the epoch after the last."""
        self._epochs.set_epoch(int(epoch))

    @property
    def epoch(self) -> int:
        """The epoch that the next iterator runs."""
        return self._epochs.epoch

    def state_dict(self) -> dict[str, Any]:
        """Where the latest epoch stands, counting only the batches that were taken from it."""
        return self._epochs.save()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Have the next iterator go on from where `state_dict` was called."""
        self._epochs.load(state)

    @property
    def _threads(self) -> int:
        return min(cores_per_rank(), _MOST_THREADS) if self.num_workers is None else self.num_workers

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_buffers": AttributeBuffers(), "_adjacency": None}

    @abstractmethod
    def _batch_maker(self) -> BatchMaker: ...

    def _identity(self) -> list[Any]:
        """What must be the same for an epoch to be taken up in its middle."""
        return [type(self).__name__, self.graph.num_nodes, self.graph.num_edges]

    def _current(self) -> tuple[Adjacency, Attributes]:
        edge_index = self.graph.edge_index
        num_nodes = int(self.graph.num_nodes)
        if self._adjacency is None or not self._adjacency.describes(edge_index, num_nodes, self._threads):
            self._adjacency = Adjacency(edge_index, num_nodes)
        return self._adjacency, Attributes(self.graph, self._buffers)


def check_graph(graph: Any) -> None:
    if not isinstance(graph, Data):
        fix = "Call its to_homogeneous()." if hasattr(graph, "to_homogeneous") else "From a dataset, take dataset[0]."
        raise TypeError(f"graph is a {type(graph).__name__}, not one torch_geometric Data. {fix}")
    if "adj_t" in graph:
        raise ValueError("graph has adj_t. Give it edge_index alone, and pass transform=ToSparseTensor() here.")
    edges = graph.edge_index
    if not isinstance(edges, torch.Tensor) or edges.ndim != 2 or len(edges) != 2 or edges.is_floating_point():
        raise ValueError("graph.edge_index must be a 2 x E tensor of integers: sources, then targets. Transpose pairs.")
