"""torch's TensorDataset."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from loaderbench.loading.sources.fields import Column, digest
from loaderbench.loading.sources.source import Source
from loaderbench.sampling.batch_indices import BatchIndices


class TensorSource(Source):
    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self.tensors = tensors
        self.size, self.width = len(tensors[0]), len(tensors)
        # NumPy gathers rows without waking torch's thread pool, which costs more than a small batch.
        self._arrays = [tensor.numpy() if _plain(tensor) else None for tensor in tensors]
        self.collates = all(array is not None for array in self._arrays)

    def prepare(self, job: BatchIndices, rows: np.ndarray) -> list[Any]:
        columns: list[Any] = []
        for array in self._arrays:
            columns.append(
                array if array is None else torch.from_numpy(array[rows] if array.ndim == 1 else array.take(rows, 0))
            )
        return columns

    def fingerprint(self, rows: np.ndarray, pixels: bool) -> Any:
        arrays = sorted((array for array in self._arrays if array is not None), key=lambda array: array.nbytes)
        return [digest(array, rows) for array in (arrays if pixels else arrays[:-1])]

    def finish(self, job: BatchIndices, rows: np.ndarray, prepared: Any, collated: bool) -> list[Column]:
        if not self.collates:  # gathered here, on the caller's own CUDA stream and in its own autograd mode
            prepared = [
                tensor.index_select(0, torch.from_numpy(rows).to(tensor.device)) if column is None else column
                for tensor, column in zip(self.tensors, prepared, strict=True)
            ]
        return prepared if collated else [list(column.unbind()) for column in prepared]


def _plain(tensor: torch.Tensor) -> bool:
    numeric = tensor.dtype in (torch.bool, torch.uint8, torch.int32, torch.int64, torch.float32, torch.float64)
    return numeric and tensor.is_cpu and tensor.is_contiguous() and not (tensor.requires_grad or tensor.is_neg())
