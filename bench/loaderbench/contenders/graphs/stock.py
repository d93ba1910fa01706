"""torch's `DataLoader` over ids, and the sampler that one writes for it without a compiled library."""

import random
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from loaderbench.contenders.graphs.task import GraphContender, Ids, NeighborTask


class StockGraphs(GraphContender):
    def id_loader(self, task: Ids, workers: int) -> Any:
        ids: Any = task.ids
        if not isinstance(ids, dict):
            return DataLoader(ids, **self.batching(workers))
        pairs: Any = [(key, one) for key, values in ids.items() for one in values.tolist()]
        return DataLoader(pairs, collate_fn=_by_key, **self.batching(workers))

    def sampling_loader(self, task: NeighborTask, workers: int) -> Any:
        self.note("Samples node by node in Python, with `random.sample` and a dict.")
        nodes: Any = range(task.num_nodes)
        sample = partial(_node_by_node, task.starts().numpy(), task.edge_index[0].numpy(), task)
        return DataLoader(nodes, collate_fn=sample, **self.batching(workers))

    def seeds_of(self, batch: Any) -> Any:
        return range(batch["batch_size"])

    def warm_up(self, workers: int) -> int:
        return 2 * workers + 2  # its time goes to Python, and not to memory


def _by_key(pairs: list[tuple[str, int]]) -> dict[str, torch.Tensor]:
    groups = defaultdict(list)
    for key, one in pairs:
        groups[key].append(one)
    return {key: torch.tensor(ids) for key, ids in groups.items()}


def _node_by_node(starts: np.ndarray, sources: np.ndarray, task: NeighborTask, seeds: list[int]) -> dict[str, Any]:
    numbers = {node: number for number, node in enumerate(seeds)}
    rows: list[int] = []
    columns: list[int] = []
    edges: list[int] = []
    done = 0
    for fanout in task.fanouts:
        frontier, done = list(numbers)[done:], len(numbers)
        for node in frontier:
            incoming = range(starts[node], starts[node + 1])
            chosen = random.sample(incoming, fanout) if 0 <= fanout < len(incoming) else list(incoming)
            rows += [numbers.setdefault(source, len(numbers)) for source in sources[chosen].tolist()]
            columns += [numbers[node]] * len(chosen)
            edges += chosen
    n_id, e_id, edge_index = (torch.from_numpy(np.array(ids, np.int64)) for ids in ([*numbers], edges, [rows, columns]))
    gathered = {key: values.index_select(0, n_id) for key, values in task.attributes.items()}
    return {"n_id": n_id, "e_id": e_id, "edge_index": edge_index, "batch_size": len(seeds), **gathered}
