"""Measurements as the metrics and curves of a record."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple

from loaderbench.results.record import Curve, Epoch, Metric
from loaderbench.training.variance_reduction.variance import Variance

LABELS = {"locked": "Locked", "unlocked": "Unlocked", "stored": "Unlocked, gradients stored", "sgd": "SGD"}


def variance_curves(found: Mapping[int, Mapping[float, Variance]], locks: bool, relative: bool) -> list[Curve]:
    """A curve for each epoch and direction: its variance, or that over SGD's. A run that diverged has none."""
    kinds = [kind for kind in LABELS if (kind != "locked" or locks) and (kind != "sgd" or not relative)]
    curves = []
    for epoch, points in found.items():
        usable = {round(share, 4): v for share, v in points.items() if v.sgd and math.isfinite(sum(astuple(v)))}
        for kind in kinds if usable else ():
            values = tuple(getattr(v, kind) / (v.sgd if relative else 1) for v in usable.values())
            name = f"{LABELS[kind]}{' / SGD' * relative}, epoch {epoch}"
            curves.append(Curve(name=name, axis="Share of the epoch", x=tuple(usable), y=values))
    return curves


def snapshot_metrics(ratios: Sequence[Curve]) -> list[Metric]:
    """The ratios at the snapshot, which locking alone decides. Against a baseline, each may at most double."""
    return [
        Metric(name=f"{curve.name}, at the snapshot", value=curve.y[0], tolerance=1, relative=True, better="lower")
        for curve in ratios
        if curve.x[0] == 0
    ]


def error_curve(epochs: Sequence[Epoch], axis: str, spent: Sequence[float]) -> Curve:
    errors = tuple(1 - (epoch.val_accuracy or 0) for epoch in epochs)
    return Curve(name=f"Test error by {axis.lower()}", axis=axis, x=tuple(spent), y=errors, percent=True)


def describe_ratio(curve: Curve) -> str:
    """A curve of ratios to SGD's variance, in words."""
    points = ", ".join(f"{ratio:.2g} at {share:.0%}" for share, ratio in zip(curve.x, curve.y, strict=True))
    repaid, lower = (sum(ratio < level for ratio in curve.y) for level in (1 / 3, 1))
    return f"{curve.name}: {points}. Of {len(curve.y)} moments, {lower} beat SGD and {repaid} repay the cost."
