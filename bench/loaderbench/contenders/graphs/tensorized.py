"""`lb.TensorizedIds` and `lb.NeighborLoader`."""

from typing import Any

import torch

import loaderbench as lb
from loaderbench.contenders.contender import require
from loaderbench.contenders.graphs.task import GraphContender, Ids, NeighborTask


class TensorizedGraphs(GraphContender):
    def id_loader(self, task: Ids, workers: int) -> Any:
        ids = torch.tensor(task.ids) if isinstance(task.ids, list) else task.ids
        return lb.TensorizedIds(ids, self.job.batch_size, self.job.shuffle, seed=self.job.seed)

    def sampling_loader(self, task: NeighborTask, workers: int) -> Any:
        job, data = self.job, require("torch_geometric.data", "Install loaderbench with its `graph` extra.")
        graph = data.Data(edge_index=task.edge_index, num_nodes=task.num_nodes, **task.attributes)
        return lb.NeighborLoader(
            graph, task.fanouts, batch_size=job.batch_size, shuffle=job.shuffle, seed=job.seed, num_workers=workers
        )

    def worker_counts(self) -> list[int]:
        return [0] if isinstance(self.job.dataset, Ids) else super().worker_counts()
