"""Which loaders the measurements can tell apart, in speed and in validation accuracy."""

import math
from dataclasses import dataclass
from itertools import combinations
from statistics import median
from typing import Literal

from loaderbench.reporting.rows import CaseRows, Row
from loaderbench.reporting.rules.accuracy import TOLERANCE
from loaderbench.reporting.rules.speed import ASSUMED_NOISE, LEAST_NOISE
from loaderbench.reporting.statistics import median_interval, pooled_variance, student_quantile
from loaderbench.results.manifest import REPLAY, STOCK, Measure

NEAR_REPLAY = 0.9


@dataclass(frozen=True)
class Ranking:
    speeds: dict[str, float]  # the fastest first, without the bounds
    leaders: list[str]  # the fastest, and those not clearly slower

    @property
    def fastest(self) -> str:
        return next(iter(self.speeds))

    @property
    def equalled(self) -> str | None:
        """The usual choice, if no loader is clearly faster than it."""
        return next((name for name in (STOCK, self.reference) if name in self.leaders and self.leaders[1:]), None)

    @property
    def reference(self) -> str:
        """What the fastest is held against: stock, or else the best of the rest."""
        others = list(self.speeds)[1:]
        return STOCK if STOCK in others else next((name for name in others if name not in self.leaders), others[0])


def main_measure(comparison: CaseRows) -> Measure:
    return "training" if comparison.trains else "alone"


def rank(comparison: CaseRows, measure: Measure) -> Ranking:
    found = {name: speed for name, row in comparison.loaders.items() if (speed := row.figure(measure))}
    order, rows = sorted(found, key=found.__getitem__, reverse=True), comparison.rows
    leaders = [name for name in order if not clearly_faster(rows[order[0]], rows[name], measure)]
    return Ranking({name: found[name] for name in order}, leaders)


def clearly_faster(row: Row, other: Row, measure: Measure) -> bool:
    """With 95% confidence, by the variation over rounds or by the blocks of steps beside replay."""
    first, second = row.speed(measure), other.speed(measure)
    if first is None or second is None or first.median <= second.median:
        return False
    own, others = (median_interval(each.replay_ratios) for each in (row, other))
    if measure == "training" and own and others and own[0] > others[1] * (1 + LEAST_NOISE):
        return True
    rounds = [[math.log(median(rates)) for rates in speed.rounds.values()] for speed in (first, second)]
    variance, freedom = pooled_variance(rounds)
    seen = math.sqrt(variance) * student_quantile(0.975, freedom) if freedom else 0
    assumed = (LEAST_NOISE if freedom else ASSUMED_NOISE) * student_quantile(0.975, math.inf)
    return math.log(first.median / second.median) > max(seen, assumed) * math.sqrt(sum(1 / len(r) for r in rounds))


def well_fed(comparison: CaseRows) -> list[str]:
    """The loaders with which the model is the bottleneck."""
    return [name for name in comparison.loaders if (comparison.ratio(name, REPLAY, "training") or 0) >= NEAR_REPLAY]


@dataclass(frozen=True)
class Agreement:
    verdict: Literal["same", "differs", "unsettled"]
    gap: float
    sentence: str


def agreement(comparison: CaseRows) -> Agreement | None:
    """A pair differs if it is beyond both the tolerance and three standard errors."""
    found = comparison.accuracies
    pairs = {
        names: (round(abs(a.mean - b.mean), 9), math.hypot(a.standard_error or 0, b.standard_error or 0))
        for names, (a, b) in zip(combinations(found, 2), combinations(found.values(), 2), strict=True)
    }
    if not pairs:
        return None
    gap, error = map(max, zip(*pairs.values(), strict=True))
    apart = [" and ".join(names) for names, (each, noise) in pairs.items() if each > max(TOLERANCE, 3 * noise)]
    start, points = f"The widest gap in validation accuracy is {100 * gap:.1f} points", f"{100 * TOLERANCE:g} points"
    if any(value.standard_error is None for value in found.values()):
        return Agreement("unsettled", gap, f"{start}: one seed cannot tell that from chance.")
    if apart:
        sentence = f"{start}: {'; '.join(apart)} differ by over {points} and three standard errors."
        return Agreement("differs", gap, sentence)
    if max(gap, error) > TOLERANCE:
        return Agreement("unsettled", gap, f"{start}: the seeds vary too much to tell. Run more of them.")
    return Agreement("same", gap, f"{start}: all agree within {points}.")
