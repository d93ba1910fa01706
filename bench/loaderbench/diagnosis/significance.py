"""How unlikely a coincidence is. A check reports only below `ALPHA`, and only an effect large enough to matter."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence

ALPHA = 1e-6
Z = 5.0  # a normal variable exceeds this with a chance below ALPHA


def agreement(one: Sequence[Hashable], other: Sequence[Hashable]) -> tuple[float, float]:
    """The share of places at which two sequences agree, and the chance of so much if their orders were unrelated.

    The chance is Chernoff's bound, at the rate at which any item of one equals any item of the other.
    """
    count = min(len(one), len(other))
    if not count:
        return 0.0, 1.0
    share = sum(a == b for a, b in zip(one, other, strict=False)) / count
    counts = Counter(other[:count])
    rate = sum(counts[item] for item in one[:count]) / count**2
    if share <= rate:
        return share, 1.0
    divergence = sum(p * math.log(p / q) for p, q in ((share, rate), (1 - share, 1 - rate)) if p)
    return share, math.exp(-count * divergence)
