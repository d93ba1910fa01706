"""Means over seeds, and the variance between them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev, variance

from scipy.special import stdtrit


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


def student_quantile(probability: float, freedom: float) -> float:
    return float(stdtrit(freedom, probability))


def pooled_variance(groups: Iterable[Sequence[float]]) -> tuple[float, int]:
    """The variance within the groups, and its degrees of freedom; (0, 0) when no group has two values."""
    parts = [(variance(group), len(group) - 1) for group in groups if len(group) > 1]
    freedom = sum(weight for _, weight in parts)
    return sum(value * weight for value, weight in parts) / max(freedom, 1), freedom
