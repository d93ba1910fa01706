"""Timing one epoch of a loader, with what it fetched and kept."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mean
from time import perf_counter
from typing import Any

from loaderbench.measuring.remote.delay_proxy import Proxy, Traffic
from loaderbench.system.polling import polling

_LOOK_SECONDS = 0.1


@dataclass(frozen=True)
class TimedEpoch:
    seconds: float
    first_batch_seconds: float
    traffic: Traffic
    classes: float  # in a whole batch, on average
    disturbance: str = ""
    reference_seconds: float | None = None


def time_epoch(make: Callable[[], Iterable[Any]], images: int, proxy: Proxy) -> TimedEpoch:
    """The clock starts before the dataset is opened."""
    before = proxy.traffic()
    labels = []
    arrivals = []
    start = perf_counter()
    for _, of_batch in make():
        arrivals.append(perf_counter() - start)
        labels.append(of_batch.tolist())
    if (count := sum(map(len, labels))) != images:
        raise RuntimeError(f"An epoch gave {count:,} of {images:,} images, so its time means nothing.")
    size = max(map(len, labels))
    classes = mean(len(set(batch)) for batch in labels if len(batch) == size)
    return TimedEpoch(arrivals[-1], arrivals[0], proxy.traffic().since(before), classes)


def steady_speed(loader: Iterable[Any], workers: int, rounds: int) -> float:
    """Images a second, once each worker has delivered. Workers deliver in turn, so whole rounds are timed."""
    batches = iter(loader)
    list(islice(batches, workers))
    start = perf_counter()
    images = sum(len(labels) for _, labels in islice(batches, workers * rounds))
    return images / (perf_counter() - start)


@contextmanager
def watching_size(folder: Path) -> Iterator[list[int]]:
    """The bytes under a folder, ten times a second."""
    sizes = [0]
    try:
        with polling(lambda: sizes.append(_size(folder)), _LOOK_SECONDS):
            yield sizes
    finally:
        sizes.append(_size(folder))


def _size(folder: Path) -> int:
    """The names are listed first, so that no file is counted beside the one that was evicted for it."""
    total = 0
    for path in [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]:
        with suppress(FileNotFoundError):
            total += os.path.getsize(path)
    return total
