"""A fast drop-in data loader for PyTorch, and a benchmark of loaders.

Names load on first use, so that importing the package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loaderbench.data.arrays import ArrayDataset as ArrayDataset
    from loaderbench.data.encoded import EncodedDataset as EncodedDataset
    from loaderbench.data.opening import open_dataset as open_dataset
    from loaderbench.data.packed.writer import pack as pack
    from loaderbench.diagnosis.doctor import diagnose as diagnose
    from loaderbench.diagnosis.parity import compare as compare
    from loaderbench.diagnosis.profiler import TimeProfiler as TimeProfiler
    from loaderbench.graphs.cluster_loader import ClusterLoader as ClusterLoader
    from loaderbench.graphs.full_graph_loader import FullGraphLoader as FullGraphLoader
    from loaderbench.graphs.neighbor_loader import NeighborLoader as NeighborLoader
    from loaderbench.graphs.opening import open_graph as open_graph
    from loaderbench.loading.frameworks.transformers import TensorizedTrainer as TensorizedTrainer
    from loaderbench.loading.loader import TensorizedLoader as TensorizedLoader
    from loaderbench.sampling.ids.dataset import TensorizedIds as TensorizedIds
    from loaderbench.sampling.metric_samplers import PairSampler as PairSampler
    from loaderbench.sampling.metric_samplers import TripletSampler as TripletSampler
    from loaderbench.transforms.custom import fuse as fuse

_HOMES = {
    "ArrayDataset": "data.arrays",
    "EncodedDataset": "data.encoded",
    "PairSampler": "sampling.metric_samplers",
    "TensorizedIds": "sampling.ids.dataset",
    "TensorizedLoader": "loading.loader",
    "TimeProfiler": "diagnosis.profiler",
    "TripletSampler": "sampling.metric_samplers",
    "compare": "diagnosis.parity",
    "diagnose": "diagnosis.doctor",
    "fuse": "transforms.custom",
    "open_dataset": "data.opening",
    "pack": "data.packed.writer",
}
_GRAPH_HOMES = {  # they need an extra, so `import *` leaves them out
    "ClusterLoader": "graphs.cluster_loader",
    "FullGraphLoader": "graphs.full_graph_loader",
    "NeighborLoader": "graphs.neighbor_loader",
    "open_graph": "graphs.opening",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _GRAPH_HOMES:
        try:
            return getattr(import_module(f"loaderbench.{_GRAPH_HOMES[name]}"), name)
        except ModuleNotFoundError as error:
            fix = 'In a checkout of loaderbench, run `pip install ".[graph]"`.'
            raise ModuleNotFoundError(f"{name} needs {error.name}. {fix}", name=error.name) from error
    if name == "TensorizedTrainer":  # it needs transformers, so `import *` leaves it out
        return import_module("loaderbench.loading.frameworks.transformers").TensorizedTrainer
    if name not in _HOMES:
        raise AttributeError(f"module 'loaderbench' has no attribute {name!r}")
    return getattr(import_module(f"loaderbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
