"""PyTorch Geometric's `NeighborLoader`, on its compiled back end."""

from typing import Any

import torch

from loaderbench.contenders.contender import Job, require
from loaderbench.contenders.graphs.allocator import allocator_note
from loaderbench.contenders.graphs.task import GraphContender, NeighborTask

_FIX = "Set LOADERBENCH_PYG_PYTHON to a Python that has pyg-lib: see docs/benchmark.md."


class Pyg(GraphContender):
    tasks = (NeighborTask,)

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        back_end, self._pyg = require("pyg_lib", _FIX), require("torch_geometric", _FIX)
        self.notes.append(f"PyG {self._pyg.__version__}, pyg-lib {back_end.__version__}, torch {torch.__version__}.")
        self.notes.append(allocator_note())

    def sampling_loader(self, task: NeighborTask, workers: int) -> Any:
        graph = self._pyg.data.Data(edge_index=task.edge_index, num_nodes=task.num_nodes, **task.attributes)
        return self._pyg.loader.NeighborLoader(graph, list(task.fanouts), is_sorted=True, **self.batching(workers))
