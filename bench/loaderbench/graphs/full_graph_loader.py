"""`FullGraphLoader`: the whole graph as each epoch's one batch."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch_geometric.data import Data

from loaderbench.graphs.loader import BatchMaker, GraphLoader, check_graph
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.ids.dataset import TensorizedIds


class FullGraphLoader(GraphLoader):
    """The whole graph as each epoch's one batch, with `n_id` and `batch_size` as the other loaders' batches have.

    Args:
        graph: the batch shares its tensors.
        seed: fixes what `transform` draws. None follows `torch.manual_seed`.
        transform: called with the batch.

    Example:
        ```python
        for batch in lb.FullGraphLoader(lb.open_graph("cora")):
            labels = batch.y[batch.train_mask]
        ```
    """

    def __init__(self, graph: Data, *, seed: int | None = None, transform: Callable[[Data], Any] | None = None) -> None:
        check_graph(graph)
        super().__init__(graph, TensorizedIds(torch.arange(1), 1, seed=0), seed, 0, transform)

    def _batch_maker(self) -> BatchMaker:
        def prepare(step: BatchIndices) -> Data:
            batch = copy.copy(self.graph)
            batch.batch_size = batch.num_nodes
            if "n_id" not in batch:
                batch.n_id = torch.arange(batch.batch_size)
            return batch

        return BatchMaker(prepare, lambda batch: batch)
