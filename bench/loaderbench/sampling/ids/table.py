"""The ids, as one table whose rows are gathered for many batches at once."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np
import torch

from loaderbench.sampling.probe import probe

_FEW_KEYS = 8


class IdTable:
    """The rows of a dict's tensors count on from key to key."""

    def __init__(self, ids: Any) -> None:
        self.keys = list(ids) if isinstance(ids, Mapping) else None
        named = [("ids", ids)] if self.keys is None else [(f"ids[{key!r}]", ids[key]) for key in self.keys]
        self.tensors = [_checked(name, values) for name, values in named]
        self._starts = [0, *accumulate(map(len, self.tensors))]
        self._kinds = np.arange(len(named), dtype=np.min_scalar_type(len(named)))
        self._kinds = self._kinds.repeat(np.diff(self._starts)) if len(named) > 1 else self._kinds

    def __len__(self) -> int:
        return self._starts[-1]

    def identity(self) -> str:
        return " ".join(f"{len(tensor)}:{probe(tensor)}" for tensor in self.tensors)

    def batches(self, rows: list[np.ndarray]) -> list[Any]:
        """A batch for each array of rows. Each owns its memory, so that it can be kept, changed or sent cheaply."""
        flat = np.concatenate(rows)
        sizes = [len(some) for some in rows]
        if len(self.tensors) == 1:
            pieces = _gather(self.tensors[0], flat, sizes)
            return pieces if self.keys is None else [{self.keys[0]: piece} for piece in pieces]
        kinds = self._kinds.take(flat)
        ends = np.array([0, *accumulate(sizes)])
        batches: list[dict[Any, torch.Tensor]] = [{} for _ in rows]
        for kind, (key, places) in enumerate(zip(self.keys or (), _places(kinds, len(self.tensors)), strict=True)):
            counts = np.diff(places.searchsorted(ends))
            if holders := counts.nonzero()[0].tolist():
                pieces = _gather(self.tensors[kind], flat.take(places) - self._starts[kind], counts[holders].tolist())
                for at, piece in zip(holders, pieces, strict=True):
                    batches[at][key] = piece
        return batches


def _places(kinds: np.ndarray, count: int) -> list[np.ndarray]:
    """Where each kind occurs."""
    if count <= _FEW_KEYS:
        return [np.flatnonzero(kinds == kind) for kind in range(count)]
    grouped = kinds.argsort(kind="stable")  # a radix sort, whose time does not grow with the number of keys
    return np.split(grouped, np.bincount(kinds, minlength=count).cumsum()[:-1])


def _gather(ids: torch.Tensor, rows: np.ndarray, sizes: list[int]) -> list[torch.Tensor]:
    if ids.is_cpu and not ids.is_floating_point():  # NumPy does not wake torch's thread pool
        array = ids.numpy()
        values = array.take(rows, axis=0) if array.flags.c_contiguous else array[rows]
        ends = zip(accumulate(sizes), sizes, strict=True)
        return [torch.from_numpy(values[end - size : end].copy()) for end, size in ends]
    split: Any = torch.split_with_sizes_copy  # its stub says that it returns nothing
    return list(split(ids[torch.from_numpy(rows).to(ids.device)], sizes))


def _checked(name: str, values: Any) -> torch.Tensor:
    try:
        plain = values if isinstance(values, torch.Tensor) else np.array(values)
        tensor = torch.as_tensor(plain).detach()
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} is a {type(values).__name__} that holds no numbers. Give a tensor of ids.") from error
    if tensor.dtype == torch.bool:
        raise TypeError(f"{name} is a mask. Give the ids that it marks: mask.nonzero().flatten().")
    if tensor.ndim == 0 or tensor.layout != torch.strided:
        raise ValueError(f"{name} is a single number or a sparse tensor. Give a dense tensor such as torch.arange(n).")
    return tensor
