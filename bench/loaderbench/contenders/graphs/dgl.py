"""DGL's two loaders: its `DataLoader`, and GraphBolt. Both count their fan-outs from the outermost hop."""

from typing import Any

import torch

from loaderbench.contenders.contender import EpochLoader, Job, require
from loaderbench.contenders.graphs.task import GraphContender, Ids, NeighborTask

_FIX = "Set LOADERBENCH_DGL_PYTHON to a Python that has DGL: see docs/benchmark.md."
_RESAMPLES = "Each hop samples the earlier hops' nodes again, so a batch has more edges."


class Dgl(GraphContender):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._dgl = require("dgl", _FIX)
        self.notes.append(f"DGL {self._dgl.__version__}, torch {torch.__version__}.")
        if isinstance(job.dataset, NeighborTask):
            self.notes.append(_RESAMPLES)

    def worker_counts(self) -> list[int]:
        return [0] if isinstance(self.job.dataset, Ids) else super().worker_counts()

    def id_loader(self, task: Ids, workers: int) -> Any:
        ids = torch.tensor(task.ids) if isinstance(task.ids, list) else task.ids
        kind = self._dgl.dataloading.dataloader.TensorizedDataset
        dataset = kind(ids, self.job.batch_size, drop_last=False, shuffle=True, use_shared_memory=False)
        return EpochLoader(lambda _: dataset.shuffle() or iter(dataset), self.job.batches)  # as its own loader does

    def sampling_loader(self, task: NeighborTask, workers: int) -> Any:
        edges = task.starts(), task.edge_index[0], torch.arange(task.edge_index.shape[1])
        graph = self._dgl.graph(("csc", edges), num_nodes=task.num_nodes).formats("csc")
        loading = self._dgl.dataloading
        sampler = loading.NeighborSampler(list(task.fanouts[::-1]))
        return loading.DataLoader(graph, torch.arange(task.num_nodes), sampler, **self.batching(workers))

    def seeds_of(self, batch: Any) -> Any:
        """Its own gathering is lazy, so it is done here: on the caller's side, which spares a copy between workers."""
        nodes, seeds, blocks = batch
        for key, values in self.job.dataset.attributes.items():
            blocks[0].srcdata[key] = values.index_select(0, nodes)
        return seeds


class GraphBolt(Dgl):
    tasks = (NeighborTask,)

    def sampling_loader(self, task: NeighborTask, workers: int) -> Any:
        bolt, job = require("dgl.graphbolt", _FIX), self.job
        graph = bolt.fused_csc_sampling_graph(task.starts().int(), task.edge_index[0].int())  # as its own datasets are
        seeds = bolt.ItemSet(torch.arange(task.num_nodes, dtype=torch.int32), names="seeds")
        stages = bolt.ItemSampler(seeds, job.batch_size, shuffle=job.shuffle)
        stages = stages.sample_neighbor(graph, list(task.fanouts[::-1]))
        # Only what comes before this stage runs in the workers, so it is there even with nothing to fetch.
        features = {key: values.view(len(values), -1) for key, values in task.attributes.items()}
        store = {("node", None, key): bolt.TorchBasedFeature(values) for key, values in features.items()}
        stages = stages.fetch_feature(bolt.BasicFeatureStore(store), node_feature_keys=list(features))
        return bolt.DataLoader(stages, num_workers=workers)

    def seeds_of(self, batch: Any) -> Any:
        return batch.seeds
