"""Medians, spreads and intervals."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median, quantiles, stdev, variance

from scipy.special import bdtr, stdtrit

NOISY_SPREAD = 0.15


@dataclass(frozen=True)
class Throughput:
    """Images a second in each timed epoch, by round."""

    rounds: dict[int, list[float]]

    @property
    def epochs(self) -> list[float]:
        return [rate for rates in self.rounds.values() for rate in rates]

    @property
    def median(self) -> float:
        return median(self.epochs)

    @property
    def spread(self) -> float | None:
        """The interquartile range as a share of the median."""
        if len(self.epochs) < 2:
            return None
        low, middle, high = quantiles(self.epochs, method="inclusive")
        return (high - low) / middle

    @property
    def noisy(self) -> bool:
        return (self.spread or 0) > NOISY_SPREAD


@dataclass(frozen=True)
class Accuracy:
    """One value a seed."""

    values: tuple[float, ...]

    @property
    def mean(self) -> float:
        return fmean(self.values)

    @property
    def standard_error(self) -> float | None:
        return stdev(self.values) / math.sqrt(len(self.values)) if len(self.values) > 1 else None

    @property
    def interval(self) -> float | None:
        """Half the width of Student's 95% interval."""
        error = self.standard_error
        return None if error is None else error * student_quantile(0.975, len(self.values) - 1)


def median_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """The order statistics that hold the true median with 95% confidence or more; None below six values."""
    outside = sum(bdtr(rank, len(values), 0.5) <= 0.025 for rank in range(len(values) // 2))
    ordered = sorted(values)
    return (ordered[outside - 1], ordered[-outside]) if outside else None


def student_quantile(probability: float, freedom: float) -> float:
    return float(stdtrit(freedom, probability))


def pooled_variance(groups: Iterable[Sequence[float]]) -> tuple[float, int]:
    """The variance within the groups, and its degrees of freedom; (0, 0) when no group has two values."""
    parts = [(variance(group), len(group) - 1) for group in groups if len(group) > 1]
    freedom = sum(weight for _, weight in parts)
    return sum(value * weight for value, weight in parts) / max(freedom, 1), freedom
