"""The floor: batches made beforehand and handed out again, so that training pays nothing for data."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

from loaderbench.contenders.contender import Batches, Contender, EpochLoader, Job, Storage
from loaderbench.contenders.stock import Stock

MOST_BATCHES = 32
MOST_BYTES = 2**28


def replayed(loader: Iterable[Any], job: Job) -> Batches:
    """Copies of a loader's first batches, already on the device and in the memory format that the step wants."""
    batches = []
    for images, labels in loader:
        images = images.to(job.device, memory_format=job.memory_format, copy=True)
        batches.append((images, labels.to(job.device, copy=True)))
        if len(batches) == MOST_BATCHES or len(batches) * images.nbytes >= MOST_BYTES:
            break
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
