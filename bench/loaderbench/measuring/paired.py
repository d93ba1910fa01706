"""How near to replay a loader lets a model train, measured so that the machine's own drift cancels."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import median

from loaderbench.contenders.contender import Batches, Contender
from loaderbench.contenders.replay import replayed
from loaderbench.diagnosis.speed.replay import Step, run_steps, time_pairs, time_steps
from loaderbench.measuring.alone import worker_choices
from loaderbench.parallel.collectives import gathered
from loaderbench.system.timing import Clock, endless, finished_clock

BLOCK_SECONDS = 0.2
STEPS = range(8, 10**9)  # in a block


@dataclass(frozen=True)
class BesideReplay:
    """The best worker count for training, its ratios to replay, and the median ratio of each count that was tried."""

    workers: int
    ratios: tuple[float, ...]
    sweep: dict[int, float]


def measure_beside_replay(contender: Contender, step: Step, workers: int | None, seconds: float) -> BesideReplay:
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
    step: Step, loader: Batches, cached: Batches, settle: int, seconds: float, clock: Clock
) -> list[float]:
    """Training speed with `loader` over that with `cached`, for each pair of adjacent blocks of steps."""
    with closing(endless(loader)) as live:
        run_steps(live, step, 2)  # compiling, and the model's first allocations
        timers = [partial(time_steps, each, step, clock, size=lambda b: len(b[0])) for each in (live, endless(cached))]
        pairs = time_pairs(timers[0], timers[1], clock, block_seconds=BLOCK_SECONDS, block_steps=STEPS, settle=settle)
        ratios: list[float] = []
        end = clock() + seconds
        while not ratios or clock() < end:  # two at a time, so that both orders count alike
            ratios += [replay / with_loader for with_loader, replay in islice(pairs, 2)]
    return ratios
