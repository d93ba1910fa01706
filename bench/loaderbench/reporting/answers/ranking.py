"""Which loader is the fastest, and which others the measurements cannot tell from it."""

import math
from dataclasses import dataclass
from statistics import median

from loaderbench.reporting.rows import Comparison, Row
from loaderbench.reporting.rules.speed import ASSUMED_NOISE, LEAST_NOISE
from loaderbench.reporting.statistics import median_interval, pooled_variance, student_quantile
from loaderbench.results.manifest import BOUNDS, REPLAY, STOCK, Measure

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


def main_measure(comparison: Comparison) -> Measure:
    return "training" if comparison.trains else "alone"


def rank(comparison: Comparison, measure: Measure) -> Ranking:
    found = {
        name: speed for name, row in comparison.rows.items() if name not in BOUNDS and (speed := row.figure(measure))
    }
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


def well_fed(comparison: Comparison) -> list[str]:
    """The loaders with which the model is the bottleneck."""
    loaders = [loader for loader in comparison.rows if loader not in BOUNDS]
    return [loader for loader in loaders if (comparison.ratio(loader, REPLAY, "training") or 0) >= NEAR_REPLAY]
