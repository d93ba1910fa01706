"""What transform locking costs a loader, in time and in memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import median
from typing import Any

from loaderbench.results.record import Metric
from loaderbench.system.memory import memory_in_use, release_memory
from loaderbench.system.timing import Clock, drain, finished_clock

MOST_TIME_RATIO = 1.05
MOST_EXTRA_MB = 10


@dataclass(frozen=True)
class LockingCost:
    """Seconds to read the data once, in adjacent pairs, and how much more memory a locked epoch held at most."""

    unlocked: tuple[float, ...]
    locked: tuple[float, ...]
    extra_bytes: int

    @property
    def time_ratio(self) -> float:
        return median(locked / unlocked for locked, unlocked in zip(self.locked, self.unlocked, strict=True))


def measure_locking(ordinary: Any, replaying: Any, seconds: float, clock: Clock | None = None) -> LockingCost:
    """Ordinary epochs of a loader against locked epochs, with the batches thrown away, in turn for about `seconds`.

    A locked epoch reads the data twice, for the snapshot and for the steps. A cache pays only for the first.
    """
    read = clock or finished_clock()

    def run(epochs: list[Callable[[], Iterable[Any]]], length: int, held: list[int] | None) -> float:
        spent = 0.0
        for begin in epochs:
            start, batches = read(), iter(begin())
            drain(batches, length - 1)
            if held is not None:  # at its fullest, with the iterator alive. It is slow to read, so the clock stops
                spent += read() - start
                held.append(memory_in_use().held)
                start = read()
            drain(batches)
            spent += read() - start
        return spent / len(epochs)

    def unlocked(held: list[int] | None = None) -> float:
        return run([lambda: ordinary], len(ordinary), held)

    def locked(held: list[int] | None = None) -> float:
        return run([lambda: replaying.replay(len(pairs))] * 2, len(replaying), held)

    drain(ordinary, 2)  # compiling, and starting workers
    release_memory()
    pairs: list[tuple[float, float]] = []
    without: list[int] = []
    within: list[int] = []
    end = read() + seconds
    pairs.append((unlocked(without), locked(within)))
    while read() < end:  # the order alternates, so that a steady drift cancels
        pairs.append((locked(), unlocked())[::-1] if len(pairs) % 2 else (unlocked(), locked()))
    first, second = zip(*pairs, strict=True)
    return LockingCost(first, second, max(0, within[-1] - without[-1]))


def cost_metrics(cost: LockingCost, claimed: bool) -> list[Metric]:
    """With `claimed`, `loaderbench check` fails unless locking is nearly free."""
    time_limit, memory_limit = (MOST_TIME_RATIO, MOST_EXTRA_MB) if claimed else (None, None)
    return [
        Metric(name="Locked / unlocked time, loader alone", value=cost.time_ratio, at_most=time_limit),
        Metric(name="Extra memory of locking, MB", value=cost.extra_bytes / 1e6, at_most=memory_limit),
        Metric(name="Pairs of epochs timed", value=len(cost.locked)),
    ]
