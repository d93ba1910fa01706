"""Speed against a baseline, as ratios between the loaders of one round, so that a slower day cancels out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from loaderbench.results.manifest import BOUNDS, COPY, REPLAY, STOCK
from loaderbench.results.rows import Comparison, Row
from loaderbench.results.rules.likeness import speed_differences
from loaderbench.results.rules.verdict import Finding, beyond_noise
from loaderbench.results.statistics import pooled_variance

TOLERANCE = 0.2
# Standard deviations of one process's speed. A few rounds can agree by luck, and a single one shows no noise at all.
LEAST_NOISE = 0.04
ASSUMED_NOISE = 0.12
MOST_FREEDOM = 12  # the rows of one process share its luck, so many rows say less about noise than their number
PASS_CONFIDENCE = 1.645  # standard errors, for 95% on one side


@dataclass(frozen=True)
class Trial:
    subject: str
    measure: str
    reference: str
    now: list[float]  # the logarithm of the ratio in each round
    before: list[float]
    epoch_variance: float  # what the scatter of epochs alone adds to one round's ratio


def judge_speed(pairs: Sequence[tuple[Comparison, Comparison]]) -> list[Finding]:
    items = [item for now, before in pairs for item in _trials(now, before)]
    trials = [item for item in items if isinstance(item, Trial)]
    typical = {
        measure: pooled_variance(side for t in trials if t.measure == measure for side in (t.now, t.before))
        for measure in ("alone", "training")
    }
    return [_judge(item, *typical[item.measure], len(trials)) if isinstance(item, Trial) else item for item in items]


def _trials(now: Comparison, before: Comparison) -> Iterator[Trial | Finding]:
    for measure, bound in (("alone", COPY), ("training", REPLAY)):
        timed = [
            name
            for name, row in now.rows.items()
            if (name == bound or name not in BOUNDS)
            and row.speed(measure)
            and name in before.rows
            and before.rows[name].speed(measure)
        ]
        for name in (name for name in timed if name != bound):
            subject = f"{now.rows[name].name}, speed {'alone' if measure == 'alone' else 'in training'}"
            # Stock is measured against the bound only: against a rival, that rival's gain would look like its loss.
            candidates = [bound] if name == STOCK else [STOCK, bound] if {STOCK, bound} & set(timed) else timed[:1]
            reference = next((other for other in candidates if other in timed and other != name), None)
            if reference is None:
                if len(timed) == 1:
                    yield Finding("inconclusive", subject, "both folders need a second loader to form a ratio")
                continue
            unlike = [d for n in (name, reference) for d in speed_differences(now.rows[n], before.rows[n])]
            sides = [_log_ratios(side.rows[name], side.rows[reference], measure) for side in (now, before)]
            if unlike or not all(sides):
                reason = "; ".join(dict.fromkeys(unlike)) or f"it has no round in common with {reference}"
                yield Finding("inconclusive", subject, f"not judged, since {reason}")
                continue
            scatter = sum(_epoch_variance(side.rows[n], measure) for side in (now, before) for n in (name, reference))
            yield Trial(subject, measure, reference, sides[0], sides[1], scatter / 2)


def _judge(trial: Trial, typical: float, freedom: int, tests: int) -> Finding:
    own, _ = pooled_variance([trial.now, trial.before])
    least = 2 * (LEAST_NOISE if freedom else ASSUMED_NOISE) ** 2  # a ratio holds two processes
    error = math.sqrt(max(own, typical, least, trial.epoch_variance) * (1 / len(trial.now) + 1 / len(trial.before)))
    loss, allowed = fmean(trial.before) - fmean(trial.now), -math.log(1 - TOLERANCE)
    visible = max(allowed, beyond_noise(error, min(freedom, MOST_FREEDOM) or math.inf, tests))
    message = (
        f"{math.exp(fmean(trial.now)):.3g}x {trial.reference}, was {math.exp(fmean(trial.before)):.3g}x "
        f"({math.exp(-loss) - 1:+.0%})"
    )
    if loss > visible:
        return Finding("fail", trial.subject, f"{message}, beyond the tolerance of {TOLERANCE:.0%} and the noise")
    if loss + PASS_CONFIDENCE * error <= allowed:
        return Finding("pass", trial.subject, message)
    hidden = f"noise hides a loss of up to {1 - math.exp(-visible):.0%}. Run more seeds, or on a quieter machine"
    return Finding("inconclusive", trial.subject, f"{message}, but {hidden}")


def _log_ratios(row: Row, reference: Row, measure: str) -> list[float]:
    above, below = _rounds(row, measure), _rounds(reference, measure)
    return [median(above[seed]) - median(below[seed]) for seed in above if seed in below]


def _epoch_variance(row: Row, measure: str) -> float:
    rounds = list(_rounds(row, measure).values())
    return pooled_variance(rounds)[0] / fmean(map(len, rounds))


def _rounds(row: Row, measure: str) -> dict[int, list[float]]:
    speed = row.speed(measure)
    return {seed: [math.log(rate) for rate in rates] for seed, rates in speed.rounds.items()} if speed else {}
