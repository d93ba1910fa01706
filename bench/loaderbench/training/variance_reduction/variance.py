"""The variance of each method's direction at frozen weights: its mean squared distance from the mean gradient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from loaderbench.training.variance_reduction.gradients import Weights
from loaderbench.training.variance_reduction.steps import SGD


@dataclass(frozen=True)
class Variance:
    """With A the augmentation of the steps and B another draw of it:

    - `sgd` is of g(w, A);
    - `locked` is of g(w, A) - g(s, A) + mu(A);
    - `unlocked` is of g(w, A) - g(s, A) + mu(B), which is the step with `locking=False`;
    - `stored` is of g(w, A) - g(s, B) + mu(B), as if an unlocked snapshot pass kept its gradients for the steps.
    """

    sgd: float
    locked: float
    unlocked: float
    stored: float


def measure_variance(step: SGD, epoch: int, points: Sequence[tuple[Weights, Weights]]) -> list[Variance]:
    """The variance at each pair of weights and snapshot, over the batches of an epoch counted from 0.

    All points share one pass over the data: a batch costs a gradient for each distinct set of weights, and a second
    for each snapshot. Only running moments are kept. The model and the step are left as they were.
    """
    gradients, loader = step.gradients, step.loader
    snapshots = {id(snapshot): snapshot for _, snapshot in points}
    everywhere = snapshots | {id(weights): weights for weights, _ in points}
    tallies = [_Tally() for _ in points]
    draws = (map(step.prepare_batch, loader.replay(epoch, redraw=redraw)) for redraw in (0, 1))
    with gradients.statistics_kept():
        for position, (batch, redrawn) in enumerate(zip(*draws, strict=True)):
            number = epoch * len(loader) + position
            same = {key: gradients.at(weights, batch, number).double() for key, weights in everywhere.items()}
            other = {key: gradients.at(weights, redrawn, number).double() for key, weights in snapshots.items()}
            for tally, (weights, snapshot) in zip(tallies, points, strict=True):
                tally.add(same[id(weights)], same[id(snapshot)], other[id(snapshot)], len(batch[1]))
                if (position + 1) % step.interval == 0 or position + 1 == len(loader):
                    tally.end_interval()
    gradients.model.zero_grad()
    return [tally.variance() for tally in tallies]


class _Moments:
    """A weighted mean of vectors and their summed squared distance from it, by Welford's update."""

    def __init__(self) -> None:
        self.count = 0
        self.mean: Any = 0.0
        self.squares: Any = 0.0

    def add(self, vector: Tensor, count: int, squares: Any = 0.0) -> None:
        """Add `count` samples, whose mean is `vector` and whose own summed squared distance is `squares`."""
        shift, share = vector - self.mean, count / (self.count + count)
        self.squares = self.squares + squares + torch.dot(shift, shift) * self.count * share
        self.mean = self.mean + shift * share
        self.count += count

    def distance(self, centre: Tensor) -> float:
        """The mean squared distance from another point."""
        return float(self.squares / self.count + (self.mean - centre).square().sum())


class _Tally:
    """mu is known only when an interval ends. It moves all of the interval's directions alike, so it is added then."""

    def __init__(self) -> None:
        self._sgd, self._locked, self._unlocked, self._stored = (_Moments() for _ in range(4))
        self._interval = [_Moments() for _ in range(4)]

    def add(self, gradient: Tensor, same: Tensor, other: Tensor, count: int) -> None:
        self._sgd.add(gradient, count)
        for moments, vector in zip(self._interval, (same, other, gradient - same, gradient - other), strict=True):
            moments.add(vector, count)

    def end_interval(self) -> None:
        same, other, less_same, less_other = self._interval
        self._locked.add(less_same.mean + same.mean, same.count, less_same.squares)
        self._unlocked.add(less_same.mean + other.mean, same.count, less_same.squares)
        self._stored.add(less_other.mean + other.mean, same.count, less_other.squares)
        self._interval = [_Moments() for _ in range(4)]

    def variance(self) -> Variance:
        kinds = self._sgd, self._locked, self._unlocked, self._stored
        return Variance(*(moments.distance(self._sgd.mean) for moments in kinds))
