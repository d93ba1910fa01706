"""Each contender's way to give an epoch again, for the snapshots of variance reduction."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, default_collate

from loaderbench.contenders.contender import Contender, Job, UnsupportedError
from loaderbench.contenders.stock import Stock
from loaderbench.randomness import GlobalStates, derive

CACHES = "Locks by keeping a whole epoch of finished batches."
CANNOT_LOCK = (
    "Cannot lock: its augmentation takes no seed. A snapshot sees the same batches with other augmentation, "
    "and a resumed run does not repeat the first. It runs on one thread an iterator."
)


def replaying_loader(contender: Contender, workers: int, locking: bool) -> Any:
    """A loader with `replay(epoch, batches, redraw)`. The contender's notes say how it locks, or that it cannot."""
    if isinstance(contender, Stock):
        if locking:
            contender.note(CACHES)
        return StockEpochs(contender.job, workers, cache=locking)
    if hasattr(loader := contender.loader(workers), "replay"):
        return loader
    if not hasattr(loader, "in_order"):
        raise UnsupportedError(f"{type(contender).__name__} cannot repeat an epoch. Use stock, tensorized or ffcv.")
    contender.note(CANNOT_LOCK)
    return _UnlockedEpochs(contender)


def can_lock(loader: Any) -> bool:
    return not isinstance(loader, _UnlockedEpochs)


def _batch_indices(job: Job, epoch: int) -> list[np.ndarray]:
    count, size = len(job.dataset), job.batch_size
    order = np.random.default_rng(derive(job.seed, epoch)).permutation(count) if job.shuffle else np.arange(count)
    return [order[number * size : (number + 1) * size] for number in range(job.batches)]


class StockEpochs:
    """torch's DataLoader. With `cache`, the latest epoch's batches are kept as they are made."""

    def __init__(self, job: Job, workers: int, cache: bool) -> None:
        self._job, self._workers, self._caches = job, workers, cache
        self._epoch: int | None = None
        self._cache: list[Any] = []
        self._rest: Iterator[Any] = iter(())

    def __len__(self) -> int:
        return self._job.batches

    def replay(self, epoch: int, batches: range | None = None, redraw: int = 0) -> Iterator[Any]:
        numbers = range(len(self)) if batches is None else batches
        if redraw or not self._caches:
            return self._stream(epoch, numbers, redraw)
        return (self._cached(epoch, number) for number in numbers)

    def _cached(self, epoch: int, number: int) -> Any:
        if epoch != self._epoch:
            self._epoch, self._cache, self._rest = epoch, [], self._stream(epoch, range(len(self)), 0)
        while len(self._cache) <= number:
            # Copied out of shared memory, where each tensor would hold a file descriptor.
            self._cache.append([field.clone() for field in next(self._rest)])
        if len(self._cache) == len(self):
            self._rest = iter(())  # ends the workers
        return self._cache[number]

    def _stream(self, epoch: int, numbers: range, redraw: int) -> Iterator[Any]:
        job = self._job
        batches = _SeededBatches(job.dataset, _batch_indices(job, epoch), derive(job.seed, epoch, redraw))
        options: dict[str, Any] = {"num_workers": self._workers, "pin_memory": job.device.type == "cuda"}
        return iter(DataLoader(batches, batch_size=None, sampler=numbers, generator=torch.Generator(), **options))


class _SeededBatches(Dataset[Any]):
    """Each batch has a seed of its own, so that a resumed run makes the same ones, whichever worker does it."""

    def __init__(self, dataset: Any, batches: Sequence[np.ndarray], key: int) -> None:
        self._dataset, self._batches, self._key = dataset, batches, key

    def __getitem__(self, number: int) -> Any:
        callers = GlobalStates.current()
        GlobalStates.seeded(*(derive(self._key, number, which) for which in range(3))).install()
        try:
            return default_collate([self._dataset[index] for index in self._batches[number].tolist()])
        finally:
            callers.install()


class _UnlockedEpochs:
    """The same samples in the same batches in every replay, and always a new augmentation."""

    def __init__(self, contender: Contender) -> None:
        # Iterators overlap, and Numba's fallback threading layer aborts if two threads enter parallel code at once.
        self._loader: Any = contender.loader(1)
        self._job = contender.job

    def __len__(self) -> int:
        return self._job.batches

    def replay(self, epoch: int, batches: range | None = None, redraw: int = 0) -> Iterator[Any]:
        indices = _batch_indices(self._job, epoch)
        return self._loader.in_order(np.concatenate(indices if batches is None else [indices[n] for n in batches]))
