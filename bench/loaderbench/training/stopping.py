"""The best model so far, and how long ago it was found."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from torch import nn

from loaderbench.arguments import whole_number

_MODES = {"loss": "min", "accuracy": "max"}


class Best:
    """Watches one metric. ignite's `EarlyStopping` would end the whole run, not a stage, and takes NaN for progress."""

    def __init__(self, model: nn.Module, monitor: str, mode: str | None, patience: int | None) -> None:
        if patience is not None:
            whole_number("patience", patience)
        self.mode = _MODES.get(monitor.removeprefix("val_")) if mode is None else mode
        if self.mode not in ("min", "max"):
            raise ValueError(f"mode is {mode!r}. Give 'max' if a higher {monitor} is better, or 'min' if a lower is.")
        self.monitor, self.patience, self._model = monitor, patience, model
        self.score: float | None = None
        self.epoch: int | None = None
        self.waited = 0
        self._weights: dict[str, Any] | None = None

    @property
    def exhausted(self) -> bool:
        return self.patience is not None and self.waited >= self.patience

    def consider(self, metrics: Mapping[str, Any], epoch: int) -> None:
        """Keep the model if it is better than all before it. A tie goes to the earlier one."""
        score, sign = float(metrics[self.monitor]), 1 if self.mode == "max" else -1
        if math.isnan(score) or (self.score is not None and sign * score <= sign * self.score):
            self.waited += 1
        else:
            self.score, self.epoch, self.waited = score, epoch, 0
            self._weights = copy.deepcopy(self._model.state_dict())

    def restore(self) -> None:
        if self._weights is not None:
            self._model.load_state_dict(self._weights)

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.score, "epoch": self.epoch, "waited": self.waited, "weights": self._weights}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.score, self.epoch, self.waited = state["score"], state["epoch"], state["waited"]
        self._weights = state["weights"]
