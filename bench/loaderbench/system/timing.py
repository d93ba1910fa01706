"""Timing a loader whose batches are thrown away."""

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import median, median_low
from typing import Any

from loaderbench.system.disturbance import Watch
from loaderbench.system.process_group import on_many_ranks
from loaderbench.system.synchronize import CudaWork

Clock = Callable[[], float]
WARM_IMAGES = 1024  # a few small batches do not warm a new process
MOST_EPOCHS = 20
FASTEST_EPOCHS = 5
STRETCH_SECONDS = 0.05


def finished_clock() -> Clock:
    """A clock that first waits for any CUDA work."""
    cuda = CudaWork()

    def read() -> float:
        cuda.wait()
        cuda.searching = False
        return time.perf_counter()

    return read


def endless(loader: Iterable[Any]) -> Generator[Any, None, None]:
    """One epoch after another. Closing it drops the loader's iterator."""
    while True:
        empty = True
        for batch in loader:
            empty = False
            yield batch
        if empty:
            raise ValueError("The loader gives no batch. Use a batch_size no larger than the dataset.")


def drain(batches: Iterable[Any], count: int | None = None) -> int:
    """Take `count` batches, or all, holding each until the next has come as a training loop does. Returns images."""
    return sum(len(batch[0]) for batch in islice(batches, count))


@dataclass(frozen=True)
class Timing:
    """The seconds of each of several runs over the same number of images."""

    images: int
    seconds: tuple[float, ...]

    @property
    def speed(self) -> float:
        return self.images / median(self.seconds)


def time_windows(batches: Iterator[Any], warm_up: int, burst: int, window: float, count: int, clock: Clock) -> Timing:
    """Steady speed from up to `count` windows of about `window` seconds, in a stream that is never left waiting.

    A pause would let the loader work ahead, and hand those batches over for free. So windows follow the warm-up and
    each other without a gap, and hold whole `burst`s, since that many workers finish their batches together.
    """
    warmed = drain(batches, math.ceil(warm_up / burst) * burst)
    start = clock()
    while warmed < WARM_IMAGES and clock() - start < window:
        warmed += drain(batches, burst)

    start = now = clock()
    length = images = 0
    while not length or now - start < window:
        images += drain(batches, burst)
        length += burst
        now = clock()
    seconds = [now - start]
    while len(seconds) < count and sum(seconds) < 3 * count * window:
        start = now
        taken = drain(batches, length)
        now = clock()
        seconds.append((now - start) * images / taken)  # a window may hold an epoch's short last batch
    return Timing(images, tuple(seconds))


def time_epochs(
    loader: Iterable[Any], count: int, least_seconds: float, clock: Clock, watch: Watch | None = None
) -> Timing:
    """Whole epochs from `iter()` to the last batch: `count`, or up to 20 if they take under `least_seconds`.

    With a `watch`, disturbed epochs are repeated.
    """
    stretch = partial(_time_stretch, loader, min(STRETCH_SECONDS, least_seconds / MOST_EPOCHS), clock)

    def enough(taken: Sequence[Timing]) -> bool:
        return len(taken) >= count and (_spent(taken) >= least_seconds or len(taken) >= MOST_EPOCHS)

    taken = watch.steady_series(stretch, enough, _middles) if watch else [stretch()]
    while not (watch or enough(taken)):
        taken.append(stretch())
    return Timing(taken[-1].images, _middles(taken))


def time_fastest_epochs(loader: Iterable[Any], count: int, seconds: float, clock: Clock, watch: Watch) -> Timing:
    """Of whole epochs for so many `seconds`, the fastest five in a row, or `count` if that is more."""
    stretch = partial(_time_stretch, loader, STRETCH_SECONDS, clock)
    kept = watch.fastest_series(stretch, lambda taken: _spent(taken) >= seconds, _middles, max(count, FASTEST_EPOCHS))
    return Timing(kept[-1].images, _middles(kept))


def _time_stretch(loader: Iterable[Any], length: float, clock: Clock) -> Timing:
    """Epochs of a few milliseconds would all meet the machine in one moment, so each figure is of several."""
    length = 0 if on_many_ranks() else length  # ranks stay in one epoch
    seconds: list[float] = []
    images = 0
    while not seconds or sum(seconds) < length:
        start = clock()
        images = drain(loader)
        seconds.append(clock() - start)
    return Timing(images, tuple(seconds))


def _spent(stretches: Sequence[Timing]) -> float:
    return sum(sum(each.seconds) for each in stretches)


def _middles(stretches: Sequence[Timing]) -> tuple[float, ...]:
    return tuple(median_low(each.seconds) for each in stretches)
