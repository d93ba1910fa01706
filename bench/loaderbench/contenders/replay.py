"""The floor: batches made beforehand and handed out again, so that training pays nothing for data."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

import torch

from loaderbench.contenders.contender import Batches, Contender, EpochLoader, Job, Storage
from loaderbench.contenders.stock import Stock
from loaderbench.diagnosis.speed.replay import cache_batches

MOST_BATCHES = 32


def replayed(loader: Iterable[Any], job: Job) -> Batches:
    """Copies of a loader's first batches, already on the device and in the memory format that the step wants."""

    def copy(field: torch.Tensor) -> torch.Tensor:
        layout = job.memory_format if field.ndim == 4 else torch.preserve_format
        return field.to(job.device, memory_format=layout, copy=True)

    batches = cache_batches(loader, MOST_BATCHES, copy)
    return EpochLoader(lambda _: islice(cycle(batches), job.batches), job.batches)


class ReplayContender(Contender):
    """A shuffled job is training, and is replayed. Any other is validation, which needs every sample."""

    shards = True

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._stock = Stock(replace(job, storage=Storage()))
        if job.shuffle:
            self.notes.append("Trains on a few cached batches, so its accuracy means nothing.")

    def worker_counts(self) -> list[int]:
        return [0]

    def loader(self, workers: int) -> Batches:
        return replayed(self._stock.loader(0), self.job) if self.job.shuffle else self._stock.loader(workers)
