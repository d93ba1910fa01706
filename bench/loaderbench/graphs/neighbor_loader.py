"""`NeighborLoader`: batches of seed nodes, each with a sample of its neighbourhood."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from loaderbench.arguments import whole_number
from loaderbench.graphs.adjacency import out_of_range
from loaderbench.graphs.epochs import as_ids
from loaderbench.graphs.loader import BatchMaker, GraphLoader, check_graph
from loaderbench.sampling.batch_indices import SAMPLE, BatchIndices
from loaderbench.sampling.ids.dataset import TensorizedIds

_ALL = 2**62


class NeighborLoader(GraphLoader):
    """The batches of PyTorch Geometric's `NeighborLoader`, from a compiled sampler.

    A batch is a `Data` whose first `batch_size` nodes are its seeds. Hop `i` draws `num_neighbors[i]` of the edges
    into each node that the hop before reached first: uniformly, without replacement, and all of them for -1.

    Args:
        graph: it is read afresh as each epoch begins.
        num_neighbors: one number for each hop.
        input_nodes: the seeds, as ids or as a mask. By default, every node.
        batch_size: seeds in a batch.
        shuffle: draw a new order for each epoch.
        drop_last: leave out a short last batch.
        distributed: give each rank its share of every step.
        ids: any iterable of batches of seeds, such as a DataLoader over ids. It takes the place of `input_nodes`,
            `batch_size`, `shuffle`, `drop_last` and `distributed`, which are otherwise those of `TensorizedIds`.
        seed: fixes the order and every draw. None follows `torch.manual_seed`.
        num_workers: threads, chosen when left out. The batches do not depend on it.
        transform: called with each batch.

    Example:
        ```python
        graph = lb.open_graph("cora")
        for batch in lb.NeighborLoader(graph, [10, 10], graph.train_mask, batch_size=128, shuffle=True):
            labels = batch.y[: batch.batch_size]
        ```
    """

    def __init__(
        self,
        graph: Data,
        num_neighbors: Sequence[int],
        input_nodes: torch.Tensor | np.ndarray | Sequence[int] | None = None,
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        distributed: bool = False,
        ids: Iterable[Any] | None = None,
        seed: int | None = None,
        num_workers: int | None = None,
        transform: Callable[[Data], Any] | None = None,
    ) -> None:
        check_graph(graph)
        if not isinstance(num_neighbors, list | tuple):
            raise TypeError(f"num_neighbors is {num_neighbors!r}. Give a list with one number a hop, such as [10, 10].")
        for count in num_neighbors:
            whole_number("An entry of num_neighbors", count, -1)
        self._fanouts = np.array([_ALL if count < 0 else min(count, _ALL) for count in num_neighbors], np.int64)
        self._listed: np.ndarray | None = None  # where the id batches count places in this, and not nodes
        if ids is None:
            order, self._listed = _seeds(input_nodes, int(graph.num_nodes))
            ids = TensorizedIds(order, batch_size, shuffle, drop_last, seed=seed, distributed=distributed)
        elif input_nodes is not None or batch_size != 1 or shuffle or drop_last or distributed:
            raise ValueError("ids decides the batches. Leave out input_nodes, batch_size, shuffle and the like.")
        super().__init__(graph, ids, seed, num_workers, transform)

    def _identity(self) -> list[Any]:
        return [*super()._identity(), self._fanouts.tolist()]

    def _batch_maker(self) -> BatchMaker:
        adjacency, attributes = self._current()

        def prepare(step: BatchIndices) -> dict[str, Any]:
            seeds = step.indices if self._listed is None else self._listed[step.indices]
            cut = adjacency.sample(seeds, self._fanouts, step.batch_seed(SAMPLE))
            fields = attributes.gather(cut)
            fields["num_sampled_nodes"] = cut.node_counts
            fields["num_sampled_edges"] = cut.edge_counts[1:]
            fields["input_id"] = torch.from_numpy(step.indices.copy())
            fields["batch_size"] = len(seeds)
            adjacency.give_back(cut)
            return fields

        return BatchMaker(prepare, attributes.assemble)


def _seeds(input_nodes: Any, num_nodes: int) -> tuple[torch.Tensor, np.ndarray | None]:
    """What to batch, and the nodes that it stands for. PyG's `input_id` counts places in a list, but not in a mask."""
    if input_nodes is None:
        return torch.arange(num_nodes), None
    nodes = torch.as_tensor(input_nodes, device="cpu")
    if nodes.dtype == torch.bool:
        if nodes.shape != (num_nodes,):
            raise ValueError(f"input_nodes is a mask of shape {tuple(nodes.shape)}. Give one of {num_nodes} nodes.")
        return nodes.nonzero().flatten(), None
    listed = as_ids(nodes, "input_nodes")
    if len(listed) and not 0 <= listed.min() <= listed.max() < num_nodes:
        raise out_of_range("input_nodes", listed, num_nodes)
    return torch.arange(len(listed)), listed
