"""Whether two random loaders give the same kind of samples."""

import math

import numpy as np

from loaderbench.diagnosis.comparison import Aspect
from loaderbench.diagnosis.sample_statistics import SIDE, SampleStatistics
from loaderbench.diagnosis.significance import ALPHA

LEAST_DISTANCE = 0.1  # MixUp and the like draw once a batch, which the test's chance does not allow for
_FEWEST = 50


def compare_distributions(a: SampleStatistics, b: SampleStatistics, tolerance: float) -> Aspect:
    """A Kolmogorov-Smirnov test on each of several statistics of a sample, at an overall chance of `ALPHA`."""
    if min(len(a), len(b)) < _FEWEST:
        return Aspect("distributions", None, f"It takes at least {_FEWEST} samples of each.")
    one = _statistics(a)
    other = _statistics(b)
    distances = {name: _distance(one[name], other[name], tolerance) for name in one}
    chance_limit = math.sqrt(math.log(2 * len(one) / ALPHA) / 2 * (1 / len(a) + 1 / len(b)))
    worst = max(distances, key=distances.__getitem__)
    limit = max(chance_limit, LEAST_DISTANCE)
    return Aspect(
        "distributions",
        distances[worst] <= limit,
        f"Of {len(one)} statistics, {worst} differs most: {one[worst].mean():.3g} against {other[worst].mean():.3g}, "
        f"at a Kolmogorov-Smirnov distance of {distances[worst]:.2f} (limit {limit:.2f}).",
    )


def _statistics(stats: SampleStatistics) -> dict[str, np.ndarray]:
    if not stats.images:
        return {"the mean": stats.means[:, 0], "the deviation": stats.deviations[:, 0]}
    grey = stats.thumbnails.mean(1).reshape(-1, SIDE, SIDE)
    half = SIDE // 2
    whole = grey.mean((1, 2))
    return {
        **{f"the mean of channel {c}": stats.means[:, c] for c in range(3)},
        **{f"the deviation of channel {c}": stats.deviations[:, c] for c in range(3)},
        "channel 0 minus channel 2": stats.means[:, 0] - stats.means[:, 2],
        "saturation": stats.thumbnails.std(1).mean(1),
        "fine detail": np.sqrt(np.maximum(stats.deviations**2 - stats.thumbnails.var(2), 0)).mean(1),
        "coarse detail": np.abs(np.diff(grey)).mean((1, 2)),
        "the centre against the whole": grey[:, 1:-1, 1:-1].mean((1, 2)) - whole,
        "the left against the whole": grey[:, :, :half].mean((1, 2)) - whole,
        "the top against the whole": grey[:, :half].mean((1, 2)) - whole,
    }


def _distance(one: np.ndarray, other: np.ndarray, tolerance: float) -> float:
    """The largest gap between the cumulative distributions that a shift by `tolerance` would not close."""
    gaps = [
        np.arange(1, len(x) + 1) / len(x) - np.searchsorted(np.sort(y), np.sort(x) + tolerance, "right") / len(y)
        for x, y in ((one, other), (other, one))
    ]
    return max(0.0, *(float(gap.max()) for gap in gaps))
