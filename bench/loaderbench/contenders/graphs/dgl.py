"""DGL's two loaders: its `DataLoader`, and GraphBolt. Both count their fan-outs from the outermost hop."""

import os
from collections.abc import Iterator
from typing import Any

import torch

from loaderbench.contenders.contender import EpochLoader, Job, require
from loaderbench.contenders.graphs.allocator import allocator_note
from loaderbench.contenders.graphs.task import LABELS, GraphContender, Ids, NeighborTask

_FIX = "Set LOADERBENCH_DGL_PYTHON to a Python that has DGL: see docs/benchmark.md."
_RESAMPLES = "Each hop samples the earlier hops' nodes again, so a batch has more edges."
_SEEDS_LABELS = "Gathers the labels of the seeds alone."


class Dgl(GraphContender):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._dgl = require("dgl", _FIX)
        self.notes += [f"DGL {self._dgl.__version__}, torch {torch.__version__}.", allocator_note()]
        if isinstance(job.dataset, NeighborTask):
            self.note(_RESAMPLES)
            if LABELS in job.dataset.attributes:
                self.note(_SEEDS_LABELS)

    def worker_counts(self) -> list[int]:
        return [0] if isinstance(self.job.dataset, Ids) else super().worker_counts()

    def id_loader(self, task: Ids, workers: int) -> Any:
        ids = torch.tensor(task.ids) if isinstance(task.ids, list) else task.ids
        kind = self._dgl.dataloading.dataloader.TensorizedDataset
        dataset = kind(ids, self.job.batch_size, drop_last=False, shuffle=True, use_shared_memory=False)
        return EpochLoader(lambda _: dataset.shuffle() or iter(dataset), self.job.batches)  # as its own loader does

    def sampling_loader(self, task: NeighborTask, workers: int) -> Any:
        # The ids stay int64: with int32, DGL 2.3's fused sampler leaves out most of a batch.
        edges = task.starts(), task.edge_index[0], torch.arange(task.edge_index.shape[1])
        graph = self._dgl.graph(("csc", edges), num_nodes=task.num_nodes).formats("csc")
        graph.ndata.update(task.attributes)
        loading = self._dgl.dataloading
        sampler = loading.NeighborSampler(
            list(task.fanouts[::-1]),
            prefetch_node_feats=list(task.features),  # or nothing is gathered until the model asks
            prefetch_labels=[LABELS] if LABELS in task.attributes else [],
        )
        loader = loading.DataLoader(graph, torch.arange(task.num_nodes), sampler, **self.batching(workers))
        return EpochLoader(lambda _: _on_own_cores(loader, workers), self.job.batches)

    def seeds_of(self, batch: Any) -> Any:
        return batch[1]


class GraphBolt(Dgl):
    tasks = (NeighborTask,)

    def sampling_loader(self, task: NeighborTask, workers: int) -> Any:
        bolt = require("dgl.graphbolt", _FIX)
        graph = bolt.fused_csc_sampling_graph(task.starts().int(), task.edge_index[0].int())  # as its own datasets are
        items = {"seeds": torch.arange(task.num_nodes, dtype=torch.int32)}
        if LABELS in task.attributes:
            items["labels"] = task.attributes[LABELS]
        seeds = bolt.ItemSet(tuple(items.values()), names=tuple(items))
        stages = bolt.ItemSampler(seeds, self.job.batch_size, shuffle=self.job.shuffle)
        stages = stages.sample_neighbor(graph, list(task.fanouts[::-1]))
        # Only what comes before this stage runs in the workers, so it is there with nothing to fetch.
        stages = stages.fetch_feature(bolt.BasicFeatureStore({}), node_feature_keys=[])
        return bolt.DataLoader(stages, num_workers=workers)

    def seeds_of(self, batch: Any) -> Any:
        """The features are gathered here, since `index_select` is faster than its own feature store."""
        features = self.job.dataset.features
        batch.node_features = {key: values.index_select(0, batch.input_nodes) for key, values in features.items()}
        return batch.seeds


def _on_own_cores(loader: Any, workers: int) -> Iterator[Any]:
    """One epoch. As DGL advises, each worker gets a core of its own, where that leaves one for the caller."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if 0 < workers < len(cores):
        with loader.enable_cpu_affinity(cores[:workers], cores[workers:], verbose=False):
            yield from loader
    else:
        yield from loader
