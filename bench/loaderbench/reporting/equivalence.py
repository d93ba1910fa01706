"""Whether two loaders train to the same accuracy: two one-sided tests over seeds that share their initial weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Literal

import numpy as np
from scipy.special import stdtr, stdtrit

from loaderbench.reporting.statistics import student_quantile

SAME_CONFIDENCE = 0.95  # of each one-sided test
DIFFERS_CONFIDENCE = 0.999  # higher, since a difference fails `check`, and a suite has many pairs
POWER = 0.8  # with which the advised number of seeds settles it
MOST_SEEDS = 1000


@dataclass(frozen=True)
class Equivalence:
    """Accuracies and margins are fractions, so 0.01 is one point."""

    differences: tuple[float, ...]  # one for each seed that both ran
    margin: float

    @property
    def seeds(self) -> int:
        return len(self.differences)

    @property
    def gap(self) -> float:
        return round(fmean(self.differences), 9)

    @property
    def error(self) -> float | None:
        return stdev(self.differences) / math.sqrt(self.seeds) if self.seeds > 1 else None

    @property
    def interval(self) -> float | None:
        """Half the width of the gap's 90% interval, whose ends are the two one-sided tests at 5%."""
        return None if self.error is None else self.error * student_quantile(SAME_CONFIDENCE, self.seeds - 1)

    @property
    def supported(self) -> float | None:
        """The narrowest margin within which these seeds show the two to be the same."""
        return None if self.interval is None else abs(self.gap) + self.interval

    @property
    def verdict(self) -> Literal["same", "differs", "unsettled"]:
        if self.error is None or self.supported is None:
            return "unsettled"
        if round(self.supported, 9) <= self.margin:
            return "same"
        least = abs(self.gap) - self.error * student_quantile(DIFFERS_CONFIDENCE, self.seeds - 1)
        return "differs" if least > self.margin else "unsettled"

    @property
    def seeds_needed(self) -> int | None:
        """To settle it, if the scatter stays as it is. A gap that may be chance is taken as none.

        None with one seed, and where the gap is so near the margin that no usual number would do.
        """
        if not self.error or not self.interval:
            return None
        gap = abs(self.gap) if abs(self.gap) > self.interval else 0
        seeds = np.arange(self.seeds + 1, MOST_SEEDS)
        errors = stdev(self.differences) / np.sqrt(seeds)
        critical = stdtrit(seeds - 1, SAME_CONFIDENCE if gap < self.margin else DIFFERS_CONFIDENCE)
        distances = [self.margin - gap, self.margin + gap] if gap < self.margin else [gap - self.margin]
        misses = sum(stdtr(seeds - 1, critical - distance / errors) for distance in distances)
        enough = seeds[misses <= 1 - POWER]
        return int(enough[0]) if len(enough) else None

    @property
    def sentence(self) -> str:
        """It follows the two loaders' names, and has no full stop."""
        gap = f"{100 * self.gap:+.2f} points"
        if self.interval is None or self.supported is None:
            return f"{gap}, but one seed cannot tell that from chance"
        ends = f"{100 * (self.gap - self.interval):+.2f} to {100 * (self.gap + self.interval):+.2f}"
        found = f"{gap} (90% interval {ends}, {self.seeds} paired seeds)"
        if self.verdict == "same":
            return f"{found}, so the same within {points(self.margin)}"
        if self.verdict == "differs":
            return f"{found}, so it differs by over {points(self.margin)}"
        needed = self.seeds_needed
        advice = f"About {needed} seeds would settle it" if needed else "The gap is too near that margin to settle"
        shown = f"so the same within {points(self.supported)}, but not shown within {points(self.margin)}"
        return f"{found}, {shown}. {advice}"


def equivalence_of(found: Mapping[int, float], reference: Mapping[int, float], margin: float) -> Equivalence | None:
    """From two loaders' accuracies by seed. None if they have no seed in common."""
    differences = tuple(value - reference[seed] for seed, value in found.items() if seed in reference)
    return Equivalence(differences, margin) if differences else None


def points(share: float) -> str:
    """Rounded up, so that a margin is never narrower than the one that was shown."""
    number = f"{math.ceil(round(10_000 * share, 6)) / 100:g}"
    return f"{number} point{'s' * (number != '1')}"
