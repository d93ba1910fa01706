"""`ClusterLoader`: batches of a few densely linked parts of the graph, as in Cluster-GCN."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymetis
import torch
import xxhash
from scipy.sparse import csr_array
from torch_geometric.data import Data

from loaderbench.arguments import whole_number
from loaderbench.graphs.adjacency import Adjacency
from loaderbench.graphs.loader import BatchMaker, GraphLoader, check_graph
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.ids.dataset import TensorizedIds


class ClusterLoader(GraphLoader):
    """Batches of a few densely linked parts of the graph, with every edge between their nodes, as in Cluster-GCN.

    Args:
        graph: it is read afresh as each epoch begins, and cut again only when its edges have changed.
        num_parts: how many parts METIS cuts. They depend on the graph alone.
        batch_size: parts in a batch.
        shuffle: draw a new order for each epoch.
        drop_last: leave out a short last batch.
        distributed: give each rank its share of every step.
        seed: fixes the order. None follows `torch.manual_seed`.
        num_workers: threads, chosen when left out. The batches do not depend on it.
        transform: called with each batch.

    Example:
        ```python
        for batch in lb.ClusterLoader(lb.open_graph("cora"), num_parts=10, batch_size=2, shuffle=True):
            labels = batch.y[batch.train_mask]
        ```
    """

    def __init__(
        self,
        graph: Data,
        num_parts: int = 100,
        batch_size: int = 20,
        *,
        shuffle: bool = False,
        drop_last: bool = False,
        distributed: bool = False,
        seed: int | None = None,
        num_workers: int | None = None,
        transform: Callable[[Data], Any] | None = None,
    ) -> None:
        check_graph(graph)
        whole_number("num_parts", num_parts, 1)
        if num_parts > graph.num_nodes:
            raise ValueError(f"num_parts is {num_parts}, but the graph has {graph.num_nodes} nodes. Use fewer parts.")
        ids = TensorizedIds(torch.arange(num_parts), batch_size, shuffle, drop_last, seed=seed, distributed=distributed)
        super().__init__(graph, ids, seed, num_workers, transform)
        self.num_parts = int(num_parts)
        self._partitioned: Adjacency | None = None
        self._parts: list[np.ndarray] = []
        self._digest = ""  # of the parts

    @property
    def parts(self) -> list[torch.Tensor]:
        """The nodes of each part."""
        return [torch.tensor(part) for part in self._parts_of(self._current()[0])]

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_partitioned": None}

    def _parts_of(self, adjacency: Adjacency) -> list[np.ndarray]:
        if adjacency is not self._partitioned:
            self._parts = partition(adjacency, self.num_parts)
            self._digest = xxhash.xxh3_64_hexdigest(np.concatenate(self._parts).data)
            self._partitioned = adjacency
        return self._parts

    def _identity(self) -> list[Any]:
        return [*super()._identity(), self._digest]

    def _batch_maker(self) -> BatchMaker:
        adjacency, attributes = self._current()
        parts = self._parts_of(adjacency)

        def prepare(step: BatchIndices) -> dict[str, Any]:
            nodes = np.concatenate([np.empty(0, np.int64), *(parts[part] for part in step.indices)])
            cut = adjacency.induce(nodes)
            fields = attributes.gather(cut) | {"batch_size": len(nodes)}
            adjacency.give_back(cut)
            return fields

        return BatchMaker(prepare, attributes.assemble)


def partition(adjacency: Adjacency, count: int) -> list[np.ndarray]:
    """`count` parts, none of them empty."""
    size = adjacency.num_nodes
    if count > size:
        raise ValueError(f"num_parts is {count}, but the graph has {size} nodes. Use fewer parts.")
    links = csr_array(
        (np.ones(len(adjacency.arcs), bool), adjacency.arcs[:, 0].copy(), adjacency.starts.copy()), (size, size)
    )
    links.sum_duplicates()
    links.data[links.indices == np.repeat(np.arange(size), np.diff(links.indptr))] = False
    links = (links + links.T).tocsr()  # METIS may crash on an edge that is one-way, repeated or a loop
    links.eliminate_zeros()
    kind = pymetis.zero_copy_dtype()
    graph = pymetis.CSRAdjacency(links.indptr.astype(kind), links.indices.astype(kind))
    owners = np.asarray(pymetis.part_graph(count, graph, options=pymetis.Options(seed=0)).vertex_part)
    sizes = np.bincount(owners, minlength=count)
    parts = np.split(np.argsort(owners, kind="stable"), np.cumsum(sizes)[:-1])
    for empty in np.flatnonzero(sizes == 0):  # METIS leaves some when parts are small
        largest = sizes.argmax()
        parts[largest], parts[empty] = np.array_split(parts[largest], 2)
        sizes[largest] = len(parts[largest])
        sizes[empty] = len(parts[empty])
    return parts
