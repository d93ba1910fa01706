"""What one run measured, as a reading for each measure, with the luck that a process is expected to have."""

from __future__ import annotations

import math
from dataclasses import replace
from statistics import median
from typing import TYPE_CHECKING

from loaderbench.reporting.estimate import Reading, Readings, reading_of, undisturbed

if TYPE_CHECKING:  # `loaderbench gpu` runs where pydantic is not installed
    from loaderbench.results.record import Case, Training

# Standard deviations between processes that measure the same thing on an idle machine. tests/reporting holds the
# intervals that they give against the committed records.
ALONE_LUCK = 0.06
WATCHED_LUCK = 0.03  # where the record says how fast the machine itself was, so that its drift is counted apart
BRIEF_LUCK = 0.1  # besides, for a few short windows
BRIEF_SECONDS = 0.5
BRIEF_TIMINGS = 5
EPOCHS_LUCK = 0.1  # a model's step differs far more from one process to the next than a loader does
START_LUCK = 0.15
ADJACENT_LUCK = 0.02  # of a ratio that is taken within one process
ODD_SLOWNESS = 0.1
ODD_SCATTER = 0.04
REPLAY_SLACK = 1.05  # a fresh batch is still in the CPU's cache, and a replayed one is not
DURATIONS = ("first_batch_seconds", "cold_start_seconds", "warm_start_seconds", "preparation_seconds")


def case_reading(case: Case, measure: str) -> Reading | None:
    if measure in DURATIONS:
        seconds = getattr(case, measure)
        disturbance = _preparation_disturbance(case) if measure == "preparation_seconds" else case.start_disturbance
        return reading_of([seconds], START_LUCK, disturbance) if seconds else None
    rates = case_rates(case, measure)
    if not rates:
        return None
    luck = WATCHED_LUCK if case.reference_seconds else ALONE_LUCK
    if measure == "alone" and len(rates) < BRIEF_TIMINGS and sum(case.epoch_seconds) < BRIEF_SECONDS:
        luck = math.hypot(luck, BRIEF_LUCK)
    return reading_of(rates, luck, case.disturbance, case.reference_seconds)


def with_odd_rounds_marked(speeds: Readings) -> Readings:
    """Another guest of the host can take the CPU's caches, which no counter shows. A round is then slow and uneven."""
    marked = dict(speeds)
    calm = undisturbed(speeds)
    for seed, reading in calm.items() if len(calm) > 2 else ():
        others = [each for other, each in calm.items() if other != seed]
        slower = 1 - math.exp(reading.log - median(each.log for each in others))
        if slower > ODD_SLOWNESS and is_uneven(reading.scatter, median(each.scatter for each in others)):
            marked[seed] = replace(reading, disturbance=f"one round was uneven, and {slower:.0%} slower than the rest")
    return marked


def is_uneven(scatter: float, usual: float) -> bool:
    """Some loaders' epochs always scatter, so only a threefold of the loader's usual counts."""
    return scatter > max(3 * usual, ODD_SCATTER)


def _preparation_disturbance(case: Case | None) -> str:
    """It is stored with the prepared file, so a rerun alone does not mend it."""
    cause = case.preparation_disturbance if case else ""
    return cause and f"{cause} while its file was prepared. Delete prepared/ in the cache folder"


def case_rates(case: Case, measure: str) -> list[float]:
    if measure == "alone":
        return [case.images / seconds for seconds in case.epoch_seconds]
    epochs = case.uncached_epoch_seconds if measure == "uncached" else case.first_epoch_seconds
    return [(case.epoch_images or case.images) / seconds for seconds in epochs]


def first_over_uncached(case: Case) -> Reading | None:
    """Each first epoch over the epoch with the cache off that ran just before it."""
    ratios = [off / first for off, first in zip(case.uncached_epoch_seconds, case.first_epoch_seconds, strict=False)]
    return reading_of(ratios, ADJACENT_LUCK, case.disturbance) if ratios else None


def epoch_rates(training: Training) -> list[float]:
    """The first epoch warms up allocators and kernels, so it counts only when there is no other."""
    epochs = training.timed_epochs
    return [training.images / epoch.seconds for epoch in epochs[1:] or epochs]


def epochs_reading(training: Training) -> Reading | None:
    rates = epoch_rates(training)
    return reading_of(rates, EPOCHS_LUCK, training.epochs_disturbance, training.reference_seconds) if rates else None


def whole_run_reading(training: Training, case: Case | None) -> Reading | None:
    """Images a second over preparation and every epoch."""
    if training.timed_epochs != training.epochs:
        return None
    preparation = (case.preparation_seconds if case else None) or 0
    seconds = preparation + sum(epoch.seconds for epoch in training.epochs)
    rate = training.images * len(training.epochs) / seconds
    disturbance = training.epochs_disturbance or _preparation_disturbance(case)
    return reading_of([rate], EPOCHS_LUCK, disturbance, training.reference_seconds)


def blocks_reading(training: Training) -> Reading | None:
    """The speed over replay's. The more the loader holds training back, the less of the model's luck cancels."""
    if not training.replay_ratios:
        return None
    held_back = max(1 - median(training.replay_ratios), 0)
    luck = math.hypot(ADJACENT_LUCK, held_back * EPOCHS_LUCK)
    reading = reading_of(training.replay_ratios, luck, training.disturbance)
    disturbance = reading.disturbance or beats_replay(reading)
    return replace(reading, disturbance=disturbance, watched=bool(training.reference_seconds))


def beats_replay(over_replay: Reading) -> str:
    """The disturbance that shows if a loader is clearly faster than cached batches."""
    if over_replay.log - math.log(REPLAY_SLACK) <= 2 * math.sqrt(over_replay.variance):
        return ""
    return f"training ran {math.exp(over_replay.log):.2f}x as fast as replay, which no loader can"
