"""A trainer's optimisers, schedulers and loss scale, as one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from torch import GradScaler, Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from loaderbench.training.optimizer_step import optimizer_step


class Updates:
    def __init__(
        self,
        optimizers: Optimizer | Sequence[Optimizer],
        schedulers: LRScheduler | Sequence[LRScheduler],
        schedule_by: str,
        clip_norm: float | None,
        scaler: GradScaler,
    ) -> None:
        self.optimizers = list(optimizers) if isinstance(optimizers, Sequence) else [optimizers]
        self.schedulers = list(schedulers) if isinstance(schedulers, Sequence) else [schedulers]
        self.schedule_by, self.clip_norm, self.scaler = schedule_by, clip_norm, scaler
        if schedule_by not in ("epoch", "iteration"):
            raise ValueError(f"schedule_by is {schedule_by!r}. Choose from epoch, iteration.")
        if clip_norm is not None and not 0 < clip_norm < math.inf:
            raise ValueError(f"clip_norm is {clip_norm!r}. Give a number above 0, or None for no clipping.")
        owned = [id(p) for one in self.optimizers for group in one.param_groups for p in group["params"]]
        if not owned or len(set(owned)) < len(owned):
            raise ValueError("optimizers is empty, or two share a parameter. Give each parameter to at most one.")
        if any(one.optimizer not in self.optimizers for one in self.schedulers):
            raise ValueError("A scheduler's optimiser is not among optimizers. Add it there.")
        self._plateaus = [one for one in self.schedulers if isinstance(one, ReduceLROnPlateau)]
        self._timed = [one for one in self.schedulers if one not in self._plateaus]

    def check_direction(self, monitor: str, mode: str | None) -> None:
        if any(one.mode != mode for one in self._plateaus):
            raise ValueError(f"ReduceLROnPlateau is stepped with {monitor}. Make it with mode={mode!r}.")

    def step(self, loss: Tensor) -> None:
        optimizer_step(
            loss, self.optimizers, self.scaler, self._timed * (self.schedule_by == "iteration"), self.clip_norm
        )

    def end_epoch(self, score: float | None) -> None:
        """`score` is the monitored metric, in an epoch that was validated."""
        for scheduler in self._timed if self.schedule_by == "epoch" else ():
            scheduler.step()
        if score is not None:
            for plateau in self._plateaus:
                plateau.step(score)

    def identity(self) -> list[Any]:
        rates = [
            [type(one).__name__, *([float(g["lr"]), float(g.get("weight_decay", 0))] for g in one.param_groups)]
            for one in self.optimizers
        ]
        return [rates, [type(one).__name__ for one in self.schedulers], self.schedule_by, self.clip_norm]

    def state_dict(self) -> dict[str, Any]:
        return {name: [part.state_dict() for part in parts] for name, parts in self._parts().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, parts in self._parts().items():
            for part, saved in zip(parts, state[name], strict=True):
                part.load_state_dict(saved)

    def _parts(self) -> dict[str, Sequence[Any]]:
        return {"optimizers": self.optimizers, "schedulers": self.schedulers, "scalers": [self.scaler]}
