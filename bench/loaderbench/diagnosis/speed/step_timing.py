"""Seconds a batch: of the loader alone, of the step on replayed batches, and of both together."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import cycle, repeat
from statistics import median
from typing import Any, NamedTuple

from loaderbench.diagnosis.loader_adapter import LoaderAdapter
from loaderbench.diagnosis.speed.replay import Step, cache_batches, run_steps, time_pairs, time_steps
from loaderbench.system.timing import Clock

ROUNDS = 4  # even, so that each order of a pair counts alike
_MOST_BATCHES = 2_000
_REPLAYED = 4


@dataclass(frozen=True)
class StepTiming:
    """Medians over the rounds. `gains` has each round's time together over its time on replayed batches."""

    loader: float
    step: float | None = None
    together: float | None = None
    gains: tuple[float, ...] = ()

    @property
    def gain(self) -> float | None:
        """How many times faster training would be if loading took no time at all."""
        return max(1.0, median(self.gains)) if self.gains else None


class FirstBatches(NamedTuple):
    batches: list[Any]  # copies
    wait: float  # the median, for one of them


def time_epoch(
    adapter: LoaderAdapter, step: Step | None, seconds: float, clock: Clock, most: int = _MOST_BATCHES
) -> float:
    """The mean over an epoch, from its first `seconds` or `most` batches. 0 if the loader has no batch left.

    Workers finish their batches together, so whole bursts are timed. The first burst is the start of the epoch, which
    is spread over the epoch's length, unless the workers would have persisted.
    """
    burst = max(1, adapter.workers)
    persistent = adapter.workers > 0 and adapter.loader.persistent_workers
    if persistent:  # these would go on prefetching into the next timing
        adapter = adapter.copy_with(persistent_workers=False)
    start = clock()
    count = 0
    with closing(adapter.batches()) as batches:
        first = took = run_steps(batches, step, burst)
        began = now = clock()
        while took == burst and (count < 2 * burst or (now - began < seconds and count < most)):
            took = run_steps(batches, step, burst)
            count += took
            now = clock()
    if not count:
        return (now - start) / first if first else 0.0
    steady = (now - began) / count
    length = first + count if took < burst else adapter.length
    if persistent or adapter.one_shot or not length:
        return steady
    return (began - start + max(0, length - first) * steady) / length


def first_batches(adapter: LoaderAdapter, clock: Clock) -> FirstBatches:
    """Reading them also warms the loader up."""
    waits = []

    def timed(batches: Iterator[Any]) -> Iterator[Any]:
        start = clock()
        for batch in batches:
            waits.append(clock() - start)
            yield batch
            start = clock()

    with closing(adapter.batches()) as batches:
        return FirstBatches(cache_batches(timed(batches), _REPLAYED), median(waits or [0.0]))


def measure_step_timing(
    adapter: LoaderAdapter, cached: FirstBatches, step: Step | None, seconds: float, clock: Clock
) -> StepTiming:
    """Each round times the loader alone, and then a pair of blocks with the step.

    The loader's block is a new epoch, so that its start counts, and no worker takes cores from replay. Where a
    generator runs out, its first wait stands in for its time, and the sum for the time together.
    """
    block = seconds / (ROUNDS * (1 if step is None else 3))
    pairs: Iterator[tuple[float, float]] = repeat((0.0, 0.0))
    if step is not None:
        replay = partial(time_steps, cycle(cached.batches), step, clock)
        replay(len(cached.batches))  # compiling, and the first allocations
        loader = partial(time_epoch, adapter, step, block, clock)
        pairs = time_pairs(loader, replay, clock, block_seconds=block, block_steps=range(2, _MOST_BATCHES))
    end = clock() + 1.5 * seconds
    rounds = []
    for _ in range(ROUNDS):
        alone = time_epoch(adapter, None, block, clock) or cached.wait
        together, replayed = next(pairs)
        rounds.append((alone, replayed, together or alone + replayed))
        if clock() > end:
            break
    alone, replayed, together = map(median, zip(*rounds, strict=True))
    if step is None:
        return StepTiming(alone)
    return StepTiming(alone, replayed, together, tuple(both / one for _, one, both in rounds))
