"""How near to replay a loader lets a model train, measured so that the machine's own drift cancels."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from statistics import median
from typing import Any

from loaderbench.contenders.contender import Contender
from loaderbench.contenders.replay import replayed
from loaderbench.measuring.alone import worker_choices
from loaderbench.parallel.collectives import gathered
from loaderbench.system.timing import Clock, endless, finished_clock

BLOCK_SECONDS = 0.2
FEWEST_STEPS = 8


@dataclass(frozen=True)
class BesideReplay:
    """The best worker count for training, its ratios to replay, and the median ratio of each count that was tried."""

    workers: int
    ratios: tuple[float, ...]
    sweep: dict[int, float]


def measure_beside_replay(
    contender: Contender, step: Callable[[Any], object], workers: int | None, seconds: float
) -> BesideReplay:
    """Choose the workers with the model running, since they share its cores, then measure for about `seconds`.

    `step` trains a model that is thrown away. The winner is measured afresh, so that its luck in the sweep is not kept.
    Several ranks all read rank 0's clock, so that they take the same number of steps and make the same choice.
    """
    counts, own_clock = worker_choices(contender, workers), finished_clock()
    cached = replayed(contender.loader(counts[0]), contender.job)

    def clock() -> float:
        return gathered(own_clock())[0]

    def ratios(count: int, budget: float) -> list[float]:
        return paired_ratios(step, contender.loader(count), cached, contender.warm_up(count) + 4, budget, clock)

    sweep = {count: median(ratios(count, seconds / 3)) for count in counts} if len(counts) > 1 else {}
    best = max(sweep, key=sweep.__getitem__, default=counts[0])
    return BesideReplay(best, tuple(ratios(best, seconds)) if seconds else (), sweep)


def paired_ratios(
    step: Callable[[Any], object],
    loader: Iterable[Any],
    cached: Iterable[Any],
    settle: int,
    seconds: float,
    clock: Clock,
) -> list[float]:
    """Training speed with `loader` over that with `cached`, for each pair of adjacent blocks of steps.

    A shared machine changes speed over seconds, and a block lasts a fraction of one. The order within a pair
    alternates, so that a steady drift cancels too. Each block starts with `settle` untimed steps, in which a slow
    loader uses up the batches that it made while the other block ran, or refills its queue.
    """

    def run(batches: Iterator[Any], steps: int) -> float:
        start, images = clock(), 0
        for batch in islice(batches, steps):
            step(batch)
            images += len(batch[0])
        return images / (clock() - start)

    with closing(endless(loader)) as live, closing(endless(cached)) as replay:
        run(live, 2)  # compiling, and the model's first allocations
        start = clock()
        run(replay, 4)
        steps = max(FEWEST_STEPS, round(BLOCK_SECONDS * 4 / (clock() - start)))
        ratios: list[float] = []
        end, last = clock() + seconds, None
        while len(ratios) < 2 or len(ratios) % 2 or clock() < end:
            speeds = {}
            for batches in (live, replay) if len(ratios) % 2 else (replay, live):
                if batches is not last:
                    run(batches, settle)
                speeds[batches], last = run(batches, steps), batches
            ratios.append(speeds[live] / speeds[replay])
    return ratios
