"""Subset and ConcatDataset over other sources."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from loaderbench.loading.job import Job
from loaderbench.loading.sources.source import Column, Source


def all_rows(indices: Any, size: int) -> bool:
    """Whether these are int64 from 0 to `size` - 1."""
    whole = type(indices) is np.ndarray and indices.dtype == np.int64
    return whole and (not indices.size or indices.view(np.uint64).max() < size)


def checked_rows(indices: np.ndarray, size: int) -> np.ndarray:
    """int64 `indices` as rows that kernels may trust. Negative ones count from the end."""
    if not all_rows(indices, size):
        wrong = (indices < -size) | (indices >= size)
        if wrong.any():
            raise IndexError(f"Index {indices[wrong][0]} is out of range for a data set of {size} samples.")
        return indices % size
    return indices


class SubsetSource(Source):
    def __init__(self, whole: Source, indices: np.ndarray) -> None:
        self._whole, self._rows = whole, indices
        self.size, self.width, self.decodes = len(indices), whole.width, whole.decodes
        self.collates = whole.collates

    def leaves(self) -> list[Source]:
        return self._whole.leaves()

    def with_leaves(self, change: Callable[[Source], Source]) -> Source:
        return SubsetSource(self._whole.with_leaves(change), self._rows)

    def read_ahead(self, rows: np.ndarray) -> None:
        self._whole.read_ahead(self._rows[rows])

    def prepare(self, job: Job, rows: np.ndarray) -> Any:
        return self._whole.prepare(job, self._rows[rows])

    def finish(self, job: Job, rows: np.ndarray, prepared: Any, collated: bool) -> list[Column]:
        return self._whole.finish(job, self._rows[rows], prepared, collated)


class ConcatSource(Source):
    """Each part makes its share of a batch, with its own transform, and the shares are put back in order."""

    def __init__(self, parts: list[Source]) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *(part.size for part in parts)])
        self.size, self.width, self.decodes = int(self._starts[-1]), parts[0].width, any(part.decodes for part in parts)

    def leaves(self) -> list[Source]:
        return [leaf for part in self._parts for leaf in part.leaves()]

    def with_leaves(self, change: Callable[[Source], Source]) -> Source:
        return ConcatSource([part.with_leaves(change) for part in self._parts])

    def _shares(self, rows: np.ndarray) -> list[tuple[Source, np.ndarray, np.ndarray]]:
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        places = {owner: (owners == owner).nonzero()[0] for owner in set(owners.tolist())}
        return [(self._parts[owner], where, rows[where] - self._starts[owner]) for owner, where in places.items()]

    def read_ahead(self, rows: np.ndarray) -> None:
        for part, _, own_rows in self._shares(rows):
            part.read_ahead(own_rows)

    def prepare(self, job: Job, rows: np.ndarray) -> Any:
        shares = [(part, where, job.take(where), own_rows) for part, where, own_rows in self._shares(rows)]
        return [
            (part, where, share, own_rows, part.prepare(share, own_rows)) for part, where, share, own_rows in shares
        ]

    def finish(self, job: Job, rows: np.ndarray, prepared: Any, collated: bool) -> list[Column]:
        shares = [part.finish(share, own_rows, work, collated) for part, _, share, own_rows, work in prepared]
        places = [where for _, where, *_ in prepared]
        return shares[0] if len(shares) == 1 else [_merged(columns, places) for columns in zip(*shares, strict=True)]


def _merged(columns: tuple[Any, ...], places: list[np.ndarray]) -> Column:
    count, first = sum(map(len, places)), columns[0]
    if all(isinstance(c, torch.Tensor) and (c.dtype, c.shape[1:]) == (first.dtype, first.shape[1:]) for c in columns):
        merged = first.new_empty((count, *first.shape[1:]))
        for column, where in zip(columns, places, strict=True):
            merged.index_copy_(0, torch.from_numpy(where).to(first.device), column)
        return merged
    values: list[Any] = [None] * count
    for column, where in zip(columns, places, strict=True):
        for at, value in zip(where.tolist(), column, strict=True):
            values[at] = value
    return values
