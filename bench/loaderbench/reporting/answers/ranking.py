"""Which loaders the measurements can tell apart, in speed and in validation accuracy."""

from dataclasses import dataclass

from loaderbench.reporting.equivalence import Equivalence
from loaderbench.reporting.rows import CaseRows, Row, compare
from loaderbench.results.manifest import REPLAY, STOCK, Measure

NEAR_REPLAY = 0.9


@dataclass(frozen=True)
class Ranking:
    speeds: dict[str, float]  # the fastest first, without the bounds
    leaders: list[str]  # the fastest, and those not clearly slower; all of them if it is too noisy to tell
    noise: str = ""  # why it is. Any loader whose speed is not known might be the fastest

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
    found = {name: speed for name, row in comparison.loaders.items() if (speed := row.estimate(measure))}
    order = sorted(found, key=lambda name: found[name].value, reverse=True)
    rows = comparison.rows
    ratios = [compare(rows[name], rows[order[0]], measure) for name in order]
    noise = next((ratio.noise for ratio in ratios if ratio and ratio.noise), "")
    leaders = [name for name in order if noise or not clearly_faster(rows[order[0]], rows[name], measure)]
    return Ranking({name: found[name].value for name in order}, leaders, noise)


def clearly_faster(row: Row, other: Row, measure: Measure) -> bool:
    ratio = compare(row, other, measure)
    return ratio is not None and ratio.above(1)


def well_fed(comparison: CaseRows) -> list[str]:
    """The loaders with which the model is clearly the bottleneck."""
    ratios = {name: comparison.estimate(name, REPLAY, "training") for name in comparison.loaders}
    return [name for name, ratio in ratios.items() if ratio and ratio.above(NEAR_REPLAY)]


def accuracy_pairs(comparison: CaseRows) -> dict[tuple[str, str], Equivalence]:
    """Each loader against stock, or without stock against the first."""
    names = list(comparison.accuracies)
    versus = STOCK if STOCK in names else next(iter(names), "")
    return {(name, versus): found for name in names if (found := comparison.equivalence(name, versus))}
