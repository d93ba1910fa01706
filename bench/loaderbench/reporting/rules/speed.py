"""Speed against a baseline, as ratios between the loaders of one round, so that a slower day cancels out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from loaderbench.reporting.rows import CaseRows, Row
from loaderbench.reporting.rules.likeness import speed_differences
from loaderbench.reporting.rules.verdict import Judgement, beyond_noise
from loaderbench.reporting.statistics import pooled_variance
from loaderbench.results.manifest import BOUNDS, COPY, REPLAY, STOCK

TOLERANCE = 0.2
# Standard deviations of one process's speed. A few rounds can agree by luck, and a single one shows no noise at all.
LEAST_NOISE = 0.04
ASSUMED_NOISE = 0.12
MOST_FREEDOM = 12  # the rows of one process share its luck, so many rows say less about noise than their number
PASS_CONFIDENCE = 1.645  # standard errors, for 95% on one side
MEASURES = {"alone": "speed alone", "training": "speed in training", "blocks": "speed in adjacent blocks of steps"}

Rounds = dict[int, list[float]]  # logarithms of speeds, by seed


@dataclass(frozen=True)
class Side:
    """One folder's ratios for one row."""

    ratios: list[float]  # a logarithm a round
    scatter: float  # the variance that its epochs alone give to one of them


@dataclass(frozen=True)
class SpeedChange:
    subject: str
    measure: str
    reference: str
    now: Side
    before: Side


def judge_speed(pairs: Sequence[tuple[CaseRows, CaseRows]]) -> list[Judgement]:
    items = [item for now, before in pairs for measure in MEASURES for item in _changes(now, before, measure)]
    changes = [item for item in items if isinstance(item, SpeedChange)]
    typical = {
        measure: pooled_variance(side.ratios for t in changes if t.measure == measure for side in (t.now, t.before))
        for measure in MEASURES
    }
    judged = [
        _judge(item, *typical[item.measure], len(changes)) if isinstance(item, SpeedChange) else item for item in items
    ]
    return [replace(finding, rule="speed", against_baseline=True) for finding in judged]


def _changes(now: CaseRows, before: CaseRows, measure: str) -> Iterator[SpeedChange | Judgement]:
    rounds = [{name: _rounds(row, measure) for name, row in side.rows.items()} for side in (now, before)]
    timed = [name for name in now.rows if all(side.get(name) for side in rounds)]
    for name in (name for name in timed if name not in BOUNDS):
        subject, reference = f"{now.rows[name].name}, {MEASURES[measure]}", _reference(name, timed, measure)
        if reference is None:
            if len(timed) == 1:
                yield Judgement("inconclusive", subject, "not judged, since a ratio needs a second loader")
            continue
        involved = [name] if measure == "blocks" else [name, reference]
        unlike = [text for n in involved for text in speed_differences(now.rows[n], before.rows[n])]
        sides = [_side(*(side[n] for n in involved)) for side in rounds]
        if unlike or not all(side.ratios for side in sides):
            reason = "; ".join(dict.fromkeys(unlike)) or f"it has no round in common with {reference}"
            yield Judgement("inconclusive", subject, f"not judged, since {reason}")
        else:
            yield SpeedChange(subject, measure, reference, *sides)


def _reference(name: str, timed: list[str], measure: str) -> str | None:
    if measure == "blocks":
        return REPLAY
    bound = COPY if measure == "alone" else REPLAY
    # Stock is held against the bound only: against a rival, that rival's gain would look like its loss.
    choices = [bound] if name == STOCK else [STOCK, bound, next(other for other in timed if other not in BOUNDS)]
    return next((other for other in choices if other in timed and other != name), None)


def _rounds(row: Row, measure: str) -> Rounds:
    if measure == "blocks":
        rounds = {seed: list(training.replay_ratios) for seed, training in row.trainings.items()}
    else:
        rounds = speed.rounds if (speed := row.speed(measure)) else {}
    return {seed: [math.log(value) for value in values] for seed, values in rounds.items() if values}


def _side(above: Rounds, below: Rounds | None = None) -> Side:
    """Without `below`, the values are ratios already."""
    below = below or {seed: [0.0] for seed in above}
    return Side(
        ratios=[median(above[seed]) - median(below[seed]) for seed in above if seed in below],
        scatter=sum(pooled_variance(part.values())[0] / fmean(map(len, part.values())) for part in (above, below)),
    )


def _judge(tested: SpeedChange, typical: float, freedom: int, tests: int) -> Judgement:
    now, before = tested.now.ratios, tested.before.ratios
    own, scatter = pooled_variance([now, before])[0], (tested.now.scatter + tested.before.scatter) / 2
    least = 2 * (LEAST_NOISE if freedom else ASSUMED_NOISE) ** 2  # a ratio holds two processes
    weight = 1 / len(now) + 1 / len(before)
    seen, assumed = math.sqrt(weight * max(own, typical)), math.sqrt(weight * max(least, scatter))
    loss, allowed = fmean(before) - fmean(now), -math.log(1 - TOLERANCE)
    visible = max(
        allowed,
        beyond_noise(seen, min(freedom, MOST_FREEDOM) or math.inf, tests),
        beyond_noise(assumed, math.inf, tests),
    )
    message = (
        f"{math.exp(fmean(now)):.3g}x {tested.reference}, was {math.exp(fmean(before)):.3g}x "
        f"({math.exp(-loss) - 1:+.0%})"
    )
    if loss > visible:
        return Judgement("fail", tested.subject, f"{message}, beyond the tolerance of {TOLERANCE:.0%} and the noise")
    if loss + PASS_CONFIDENCE * max(seen, assumed) <= allowed:
        return Judgement("pass", tested.subject, message)
    hidden = f"noise hides a loss of up to {1 - math.exp(-visible):.0%}. Run more seeds, or on a quieter machine"
    return Judgement("inconclusive", tested.subject, f"{message}, but {hidden}")
