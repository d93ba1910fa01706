"""Telling one dataset from another."""

import pickle
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch
import xxhash
from torch.utils.data import ConcatDataset, Subset, TensorDataset
from torchvision.datasets import DatasetFolder

from loaderbench.data import nesting
from loaderbench.data.photos import PhotoDataset
from loaderbench.sampling.probe import PROBES, probe


def identity(dataset: Any) -> str:
    """A quick digest for checkpoints. It ignores transforms, labels and folders, which may change within one job."""
    parts: list[Any] = [len(dataset) if hasattr(dataset, "__len__") else None]
    if isinstance(dataset, Subset | ConcatDataset):
        parts += map(identity, nesting.parts(dataset))
        parts += [probe(dataset.indices)] if isinstance(dataset, Subset) else []
    elif isinstance(dataset, PhotoDataset):
        parts.append(dataset.identity())
    elif isinstance(dataset, TensorDataset):
        parts.append(probe(dataset.tensors[0]))
    elif isinstance(getattr(dataset, "data", None), np.ndarray | torch.Tensor):
        parts.append(probe(dataset.data))
    elif isinstance(dataset, DatasetFolder):
        parts += [Path(path).name for path, _ in dataset.samples[:: len(dataset.samples) // PROBES + 1]]
    else:
        parts.append(type(dataset).__name__)
    return xxhash.xxh3_64_hexdigest(repr(parts).encode())


class _Digester(pickle.Pickler):
    """Pickles into a hash. Memory that worker processes share, and functions, count by address."""

    def __init__(self) -> None:
        self.hash = xxhash.xxh3_64()
        super().__init__(SimpleNamespace(write=self.hash.update), protocol=5)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return (str, (value.data_ptr(),)) if value.is_shared() else (str, (value.detach().numpy(),))
        if isinstance(value, np.memmap) or (isinstance(value, FunctionType) and "<" in value.__qualname__):
            return str, (id(value),)
        return NotImplemented


def snapshot(value: Any) -> int | None:
    """A digest of everything that a worker process would get a copy of, or None if it cannot be taken."""
    digester = _Digester()
    try:
        digester.dump(value)
    except Exception:  # users' objects refuse to be pickled in many ways
        return None
    return digester.hash.intdigest()
