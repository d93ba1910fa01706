"""How near to replay a loader lets a model train, measured so that the machine's own drift cancels."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import median
from typing import Any

from loaderbench.contenders.contender import Batches, Contender
from loaderbench.contenders.replay import replayed
from loaderbench.diagnosis.speed.replay import Step, run_steps, time_pairs, time_steps
from loaderbench.measuring.alone import worker_choices
from loaderbench.parallel.collectives import gathered
from loaderbench.system.disturbance import Watch
from loaderbench.system.timing import Clock, endless, finished_clock

BLOCK_SECONDS = 0.2
STEPS = range(8, 10**9)  # in a block
BEATS_REPLAY = 1.1


@dataclass(frozen=True)
class BesideReplay:
    """The best worker count for training, its ratios to replay, and the median ratio of each count that was tried."""

    workers: int
    ratios: tuple[float, ...]
    sweep: dict[int, float]
    disturbance: str = ""

    def fields(self) -> dict[str, Any]:
        """For a `Training`."""
        ratios = {"replay_ratios": self.ratios, "disturbance": self.disturbance}
        return {"workers": self.workers, "sweep": self.sweep, **ratios}


def measure_beside_replay(contender: Contender, step: Step, workers: int | None, seconds: float) -> BesideReplay:
    """Choose the workers with the model running, since they share its cores, then measure for about `seconds`.

    `step` trains a model that is thrown away. The winner is measured afresh, so that its luck in the sweep is not kept.
    Several ranks all read rank 0's clock, so that they take the same number of steps and make the same choice.
    """
    counts, own_clock = worker_choices(contender, workers), finished_clock()
    if len(counts) == 1 and not seconds:
        return BesideReplay(counts[0], (), {})
    cached = replayed(contender.loader(counts[0]), contender.job)

    def clock() -> float:
        return gathered(own_clock())[0]

    watch = Watch(gathered, paired=True)

    def ratios(count: int, budget: float) -> list[float]:
        settle = contender.warm_up(count) + 4
        while True:
            start = clock()
            found = paired_ratios(step, contender.loader(count), cached, settle, budget, clock, watch)
            if not (beats_replay(found) and watch.may_repeat(clock() - start)):
                return found

    sweep = {count: median(ratios(count, seconds / 3)) for count in counts} if len(counts) > 1 else {}
    best = max(sweep, key=sweep.__getitem__, default=counts[0])
    if not seconds:
        return BesideReplay(best, (), sweep)
    found = ratios(best, seconds)
    return BesideReplay(best, tuple(found), sweep, watch.disturbance or beats_replay(found))


def beats_replay(ratios: list[float]) -> str:
    """No loader does that, so the measurement is at fault. A few pairs above 1 are ordinary scatter, and stay in."""
    if median(ratios) > BEATS_REPLAY and sum(ratio > 1 for ratio in ratios) >= 0.75 * len(ratios):
        return f"the loader ran at {median(ratios):.2f}x replay, which no loader can"
    return ""


def paired_ratios(
    step: Step, loader: Batches, cached: Batches, settle: int, seconds: float, clock: Clock, watch: Watch
) -> list[float]:
    """Training speed with `loader` over that with `cached`, for each pair of adjacent blocks of steps."""
    with closing(endless(loader)) as live:
        run_steps(live, step, 2)  # compiling, and the model's first allocations
        timers = [partial(time_steps, each, step, clock, size=lambda b: len(b[0])) for each in (live, endless(cached))]
        pairs = time_pairs(timers[0], timers[1], clock, block_seconds=BLOCK_SECONDS, block_steps=STEPS, settle=settle)

        def two_pairs() -> tuple[list[float], float]:
            """Both orders count alike. The blocks at both ends are replay's, so a pause between calls does no harm."""
            start = clock()
            ratios = [replay / with_loader for with_loader, replay in islice(pairs, 2)]
            return ratios, clock() - start

        taken = watch.series(two_pairs, lambda taken: sum(spent for _, spent in taken) >= seconds)
    return [ratio for ratios, _ in taken for ratio in ratios]
