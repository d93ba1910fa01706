"""Looking through Subset and ConcatDataset.

With `exact`, a subclass that has its own `__getitem__` counts as a dataset of its own, and is not looked into.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset


def parts(dataset: Any, *, exact: bool = False) -> list[Any]:
    """The datasets directly under a Subset or ConcatDataset. Any other dataset has none."""
    if _is(dataset, Subset, exact):
        return [dataset.dataset]
    return list(dataset.datasets) if _is(dataset, ConcatDataset, exact) else []


def walk(dataset: Any, *, exact: bool = False) -> Iterator[Any]:
    """The dataset and all that lie under it, each before its parts."""
    yield dataset
    for part in parts(dataset, exact=exact):
        yield from walk(part, exact=exact)


def leaves(dataset: Any, *, exact: bool = False) -> list[Any]:
    """The innermost datasets, in order."""
    return [one for one in walk(dataset, exact=exact) if not parts(one, exact=exact)]


def locate(dataset: Any, indices: np.ndarray) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
    """Where samples are stored: each exact leaf, its rows, and the positions in `indices` that these answer."""
    return _locate(dataset, np.asarray(indices, np.int64), np.arange(len(indices)))


def _locate(dataset: Any, rows: np.ndarray, positions: np.ndarray) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
    rows = np.where(rows < 0, rows + len(dataset), rows) if (rows < 0).any() else rows
    if _is(dataset, Subset, exact=True):
        yield from _locate(dataset.dataset, np.asarray(dataset.indices, np.int64)[rows], positions)
    elif _is(dataset, ConcatDataset, exact=True):
        ends = dataset.cumulative_sizes
        if (rows >= ends[-1]).any():
            raise IndexError(f"Index {rows.max()} is outside a ConcatDataset of {ends[-1]} samples.")
        for part, start, end in zip(dataset.datasets, [0, *ends], ends, strict=False):
            inside = (rows >= start) & (rows < end)
            yield from _locate(part, rows[inside] - start, positions[inside])
    else:
        yield dataset, rows, positions


def _is(dataset: Any, kind: Any, exact: bool) -> bool:
    return isinstance(dataset, kind) and (not exact or type(dataset).__getitem__ is kind.__getitem__)
