"""One way to read any iterable of batches, pass after pass."""

import copy
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

from loaderbench.diagnosis.rewiring import parts_of
from loaderbench.loading.frameworks.position import fresh_copy
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.sampling.metric_samplers import PairSampler, TripletSampler
from loaderbench.sampling.order import samplers_of

MOST_INDICES = 2_000_000
_WHOLE_NUMBERS = (int, Integral, torch.Tensor)  # int is by far the quickest to test


@dataclass(frozen=True)
class Order:
    """An epoch's indices, and each batch's size. An endless or enormous epoch is cut short, and is not `complete`."""

    indices: np.ndarray
    sizes: list[int]
    complete: bool

    def batches(self, numbers: list[int]) -> list[list[int]]:
        ends = np.cumsum(self.sizes, dtype=np.int64)[numbers].tolist()
        return [
            self.indices[end - self.sizes[number] : end].tolist() for number, end in zip(numbers, ends, strict=True)
        ]


def read_order(batch_sampler: Iterable[Any], most: int = MOST_INDICES) -> Order | None:
    """In one flat list, since a list for each of a million batches would keep the garbage collector busy."""
    indices: list[Any] = []
    sizes: list[int] = []
    for batch in batch_sampler:
        before = len(indices)
        indices.extend(batch.tolist() if hasattr(batch, "tolist") else batch)
        sizes.append(len(indices) - before)
        if sizes[-1] and not isinstance(indices[before], _WHOLE_NUMBERS):
            return None
        if len(indices) >= most or len(sizes) >= most:
            break
    return Order(np.fromiter(map(int, indices), np.int64), sizes, max(len(indices), len(sizes)) < most)


class Feed:
    """A DataLoader is read through a copy, so that its workers and an epoch in progress are not disturbed.

    Before each pass, `set_epoch` is called wherever a training loop would call it.
    """

    def __init__(self, loader: Any, name: str) -> None:
        if isinstance(loader, Dataset) and not isinstance(loader, IterableDataset):
            raise TypeError(f"{name} is a dataset ({type(loader).__name__}). Pass a DataLoader over it.")
        if isinstance(loader, str | bytes | Mapping | torch.Tensor | np.ndarray) or not (
            isinstance(loader, Iterable) or callable(loader)
        ):
            raise TypeError(f"{name} is a {type(loader).__name__}. Pass a DataLoader or another iterable of batches.")
        self.name, self.taken, self._epoch = name, 0, 0
        self._unread: list[Any] = []
        self.one_shot = isinstance(loader, Iterator)
        self.standard = getattr(type(loader), "__iter__", None) in (DataLoader.__iter__, TensorizedLoader.__iter__)
        self.loader: Any = _copy(loader) if self.standard else loader
        self.dataset: Any = getattr(loader, "dataset", None)
        self.indexed = (
            self.standard and loader.batch_sampler is not None and not isinstance(self.dataset, IterableDataset)
        )
        self.workers = int(loader.num_workers) if self.standard else 0

    @property
    def length(self) -> int | None:
        """Batches in an epoch, if the loader says."""
        try:
            return len(self.loader)
        except (TypeError, NotImplementedError):
            return None

    @property
    def ffcv(self) -> Any:
        """The FFCV loader that this is or wraps, or None."""
        candidates = (self.loader, *getattr(self.loader, "__dict__", {}).values())
        return next((one for one in candidates if type(one).__module__ == "ffcv.loader.loader"), None)

    @property
    def tuple_size(self) -> int:
        """The samples drawn for each anchor, itself included. Partners share classes and repeat on purpose."""
        sampler = getattr(self.loader, "batch_sampler", None)
        return 3 if isinstance(sampler, TripletSampler) else 2 if isinstance(sampler, PairSampler) else 1

    def but(self, **changes: Any) -> "Feed":
        """The same DataLoader with other attributes, such as `dataset`, `batch_sampler` or `num_workers`."""
        twin = _copy(self.loader)
        if changes.get("num_workers") == 0:
            changes |= {"persistent_workers": False, "timeout": 0, "prefetch_factor": None}
        elif "num_workers" in changes:
            changes["prefetch_factor"] = twin.prefetch_factor or 2
        vars(twin).update(changes)
        return Feed(twin, self.name)

    def batches(self) -> Generator[Any, None, None]:
        """The next pass. Close it to stop the loader's workers."""
        self._next_epoch()
        while self._unread:
            yield self._unread.pop(0)
        loader = self.loader if isinstance(self.loader, Iterable) else self.loader()
        if loader is self.ffcv:
            from loaderbench.contenders.ffcv.contender import Epochs

            loader = Epochs(loader)
        for batch in loader:  # not `yield from`, which would close the user's own generator
            self.taken += 1
            yield batch

    def replace_dataset(self, dataset: Dataset[Any]) -> None:
        """From now on, read an indexed loader's samples from this dataset."""
        self.dataset = dataset
        self.loader = self.but(dataset=dataset).loader

    def unread(self, batches: list[Any]) -> None:
        """Have the next pass of a one-shot feed begin with these, which were taken from it."""
        self._unread = list(batches) if self.one_shot else []

    def order(self, most: int = MOST_INDICES) -> Order | None:
        """The next epoch's order, from the sampler alone. None if the samples are not chosen by whole numbers."""
        if not self.indexed:
            return None
        self._next_epoch()
        return read_order(self.loader.batch_sampler, most)

    def epoch_setters(self) -> list[Any]:
        loader = self.loader
        samplers = [one for name in ("batch_sampler", "sampler") for one in samplers_of(getattr(loader, name, None))]
        return [one for one in (loader, *samplers, *parts_of(self.dataset)) if hasattr(one, "set_epoch")]

    def _next_epoch(self) -> None:
        for one in () if self.one_shot else self.epoch_setters():
            one.set_epoch(self._epoch)
        self._epoch += 1


def _copy(loader: Any) -> Any:
    twin = fresh_copy(loader, skipped={}) if isinstance(loader, TensorizedLoader) else copy.copy(loader)
    vars(twin)["_iterator"] = None
    return twin
