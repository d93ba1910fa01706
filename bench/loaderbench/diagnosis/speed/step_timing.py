"""Seconds a batch: of the loader alone, of the step on replayed batches, and of both together."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice
from statistics import median
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map

from loaderbench.diagnosis.loader_adapter import Feed
from loaderbench.system.timing import Clock

Step = Callable[[Any], object]
ROUNDS = 3
_MOST_BATCHES = 2_000
_REPLAYED = 4


@dataclass(frozen=True)
class Pace:
    """Medians over the rounds. `gains` has each round's time together over its time on replayed batches."""

    loader: float
    step: float | None = None
    together: float | None = None
    gains: tuple[float, ...] = ()

    @property
    def gain(self) -> float | None:
        """How many times faster training would be if loading took no time at all."""
        return max(1.0, median(self.gains)) if self.gains else None


def time_feed(feed: Feed, step: Step | None, seconds: float, clock: Clock) -> float | None:
    """The mean over an epoch, from a fresh pass of about `seconds`. None if the feed has no batch left.

    Workers finish their batches together, so whole bursts are timed. The first burst is the start of the epoch, which
    is spread over the epoch's length, unless the workers would have persisted.
    """
    burst, persistent = max(1, feed.workers), feed.workers > 0 and feed.loader.persistent_workers
    if persistent:  # these would go on prefetching into the next timing
        feed = feed.but(persistent_workers=False)
    start, length = clock(), feed.length
    with closing(feed.batches()) as batches:
        first = _take(batches, step, burst)
        began, count, took = clock(), 0, first
        now = began
        while took == burst and (count < 2 * burst or (now - began < seconds and count < _MOST_BATCHES)):
            took = _take(batches, step, burst)
            count, now = count + took, clock()
    if not count:
        return (now - start) / first if first else None
    steady, length = (now - began) / count, first + count if took < burst else length
    if persistent or feed.one_shot or not length:
        return steady
    return (began - start + max(0, length - first) * steady) / length


def _take(batches: Generator[Any, None, None], step: Step | None, count: int) -> int:
    taken = 0
    for batch in islice(batches, count):
        taken += 1
        if step is not None:
            step(batch)
    return taken


def replayable(feed: Feed, clock: Clock) -> tuple[list[Any], float]:
    """Copies of the first batches, and the median wait for one. Reading them also warms the loader up."""
    copies, waits, start = [], [], clock()
    with closing(feed.batches()) as batches:
        for batch in islice(batches, _REPLAYED):
            waits.append(clock() - start)
            copies.append(tree_map(_copy, batch))
            start = clock()
    return copies, median(waits or [0.0])


def _copy(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return leaf.clone().pin_memory() if leaf.is_pinned() else leaf.clone()
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def time_replay(cached: list[Any], step: Step, seconds: float, clock: Clock) -> float:
    start, count, size, batches = clock(), 0, 2, cycle(cached)
    while True:  # the clock waits for the device, so it is read seldom
        for batch in islice(batches, size):
            step(batch)
        count, spent = count + size, clock() - start
        if spent >= seconds or count >= _MOST_BATCHES:
            return spent / count
        size = max(1, min(count, round(count * (seconds - spent) / max(spent, 1e-9))))


def measure_pace(feed: Feed, cached: list[Any], wait: float, step: Step | None, seconds: float, clock: Clock) -> Pace:
    """Rounds of the three timings, next to each other so that the machine's drift cancels.

    Where a generator runs out, `wait` stands in for the loader's time, and the sum for the time together.
    """
    for batch in cached if step is not None else ():
        step(batch)  # type: ignore[misc]  # compiling, and the first allocations
    block, end = seconds / (ROUNDS * (1 if step is None else 3)), clock() + 1.5 * seconds
    alone, replayed, together = [], [], []
    for _ in range(ROUNDS):
        alone.append(time_feed(feed, None, block, clock) or wait)
        if step is not None:
            replayed.append(max(time_replay(cached, step, block, clock), 1e-9))
            together.append(time_feed(feed, step, block, clock) or alone[-1] + replayed[-1])
        if clock() > end:
            break
    if step is None:
        return Pace(median(alone))
    gains = tuple(both / one for both, one in zip(together, replayed, strict=True))
    return Pace(median(alone), median(replayed), median(together), gains)
