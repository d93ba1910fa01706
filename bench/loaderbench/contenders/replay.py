"""The floor: batches made beforehand and handed out again, so that training pays nothing for data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

import torch

from loaderbench.contenders.contender import Batches, Contender, Job, Storage
from loaderbench.contenders.stock import Stock

MOST_BATCHES = 32
MOST_BYTES = 2**28


@dataclass(frozen=True)
class Replayed:
    """An epoch of `length` batches that goes round `batches`."""

    batches: list[tuple[torch.Tensor, torch.Tensor]]
    length: int

    def __iter__(self) -> Iterator[Any]:
        return islice(cycle(self.batches), self.length)

    def __len__(self) -> int:
        return self.length


def replayed(loader: Iterable[Any], job: Job) -> Replayed:
    """Copies of a loader's first batches, already on the device and in the memory format that the step wants."""
    layout = torch.channels_last if job.channels_last else torch.contiguous_format
    batches = []
    for images, labels in loader:
        batches.append((images.to(job.device, memory_format=layout, copy=True), labels.to(job.device, copy=True)))
        if len(batches) == MOST_BATCHES or len(batches) * images.nbytes >= MOST_BYTES:
            break
    return Replayed(batches, job.batches)


class Replay(Contender):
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
