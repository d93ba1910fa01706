"""Whether the loaders of one experiment train to the same validation accuracy."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from loaderbench.reporting.rows import Comparison
from loaderbench.reporting.rules.accuracy import TOLERANCE
from loaderbench.results.manifest import BOUNDS


@dataclass(frozen=True)
class Agreement:
    verdict: Literal["same", "differs", "unsettled"]
    gap: float
    sentence: str


def agreement(comparison: Comparison) -> Agreement | None:
    """A pair differs if it is beyond both the tolerance and three standard errors."""
    found = {name: value for name, row in comparison.rows.items() if name not in BOUNDS and (value := row.accuracy())}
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
        return Agreement(
            "differs", gap, f"{start}: {'; '.join(apart)} differ by over {points} and three standard errors."
        )
    if max(gap, error) > TOLERANCE:
        return Agreement("unsettled", gap, f"{start}: the seeds vary too much to tell. Run more of them.")
    return Agreement("same", gap, f"{start}: all agree within {points}.")
