"""Watching the variance through an epoch of training."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ignite.engine import Engine, Events

from loaderbench.training.variance_reduction.gradients import Weights
from loaderbench.training.variance_reduction.steps import SGD
from loaderbench.training.variance_reduction.variance import Variance, measure_variance


class VarianceProbe:
    """Copies the weights at each of `shares` of the chosen `epochs`, and measures them when the epoch has ended.

    `found` maps an epoch, then the share of it that was done, to the variance. Where the step has no snapshot, the
    weights at the start of the epoch stand in: that is the variance which it would have had.
    """

    def __init__(self, trainer: Engine, step: SGD, epochs: Sequence[int], shares: Sequence[float]) -> None:
        if not all(isinstance(share, int | float) and 0 <= share <= 1 for share in shares):
            raise ValueError(f"shares is {shares!r}. Give parts of an epoch, from 0 to 1.")
        self.found: dict[int, dict[float, Variance]] = {}
        self._step, self._epochs, self._length = step, epochs if shares else (), len(step.batches)
        self._positions = {max(round(share * self._length), share > 0) for share in shares}
        self._start: Weights = ()
        self._points: dict[int, tuple[Weights, Weights]] = {}
        trainer.add_event_handler(Events.ITERATION_STARTED, self._begin)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._copy)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._measure)

    def state_dict(self) -> dict[int, Any]:
        """The finished epochs."""
        return {epoch: {share: asdict(v) for share, v in points.items()} for epoch, points in self.found.items()}

    def load_state_dict(self, state: Mapping[int, Any]) -> None:
        self.found = {epoch: {share: Variance(**v) for share, v in points.items()} for epoch, points in state.items()}

    def _begin(self, trainer: Engine) -> None:
        if trainer.state.epoch in self._epochs and self._step.steps % self._length == 0:
            self._start = self._step.gradients.weights()

    def _copy(self) -> None:
        if not self._start:
            return
        done, snapshot = (self._step.steps - 1) % self._length + 1, self._step.snapshot or self._start
        if done == 1 and 0 in self._positions:
            self._points[0] = snapshot, snapshot
        if done in self._positions:
            self._points[done] = self._step.gradients.weights(), snapshot

    def _measure(self, trainer: Engine) -> None:
        if self._points:
            epoch = (self._step.steps - 1) // self._length
            found = measure_variance(self._step, epoch, list(self._points.values()))
            shares = (done / self._length for done in self._points)
            self.found[trainer.state.epoch] = dict(zip(shares, found, strict=True))
        self._start, self._points = (), {}
