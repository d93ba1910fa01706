"""Training in stages, with early stopping and an exact resume."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import torch
from ignite.engine import Events
from ignite.handlers.base_logger import BaseLogger
from ignite.metrics import Metric
from torch import nn
from torch.nn.functional import cross_entropy
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from loaderbench.arguments import whole_number
from loaderbench.diagnosis.profiler import TimeProfiler
from loaderbench.parallel.replica import share_buffers
from loaderbench.randomness import borrowed_globals, derive, seed_globals
from loaderbench.training.checkpoints import Checkpoints
from loaderbench.training.engines import LossFunction, Replica, evaluation_engine, training_engine
from loaderbench.training.evaluation import evaluated, evaluating
from loaderbench.training.history import History
from loaderbench.training.placement import Placement
from loaderbench.training.reporting import attach_reports
from loaderbench.training.stopping import Best
from loaderbench.training.task import Task
from loaderbench.training.updates import Updates

STATE_VERSION = 1
_BEFORE, _STEPS, _AFTER = range(3)  # the parts of an epoch, each with random numbers of its own


@dataclass(frozen=True)
class Stage:
    """A stretch of training with early stopping of its own.

    Args:
        epochs: the most that it takes.
        before: called with the trainer when the stage starts.
        after: called with the trainer when it ends, with the best weights so far in the model.
    """

    epochs: int = 500
    before: Callable[["Trainer"], object] | None = None
    after: Callable[["Trainer"], object] | None = None

    def __post_init__(self) -> None:
        whole_number("epochs", self.epochs)


class Trainer:
    """Trains a classifier on the device where it is, on every rank of `ignite.distributed`.

    `engine` is an ordinary ignite engine, whose epochs count on through the stages: add hooks to it for
    `EPOCH_STARTED` and `EPOCH_COMPLETED`. `log` has each epoch's metrics, and `best` the best score and its epoch.

    Args:
        task: gives the batches, such as a `GraphTask`.
        optimizers: no two may share a parameter.
        stages: run in turn. Each goes on from the best weights so far.
        loss: gives the mean loss of outputs and labels.
        schedulers: stepped by `schedule_by`, "epoch" or "iteration". `ReduceLROnPlateau` gets the monitored metric.
        metrics: more metrics for evaluation, by name.
        monitor: chooses the best model: "loss", "accuracy", or "val_" and one of those or a name in `metrics`.
        mode: "max" or "min", for a metric of your own.
        patience: validations in a row without a new best, after which a stage ends. None never stops early.
        validate_every: epochs between validations. A stage's last epoch is always validated.
        clip_norm: bounds the norm of all gradients together. None turns that off.
        precision: "float32", or mixed "bfloat16" or "float16".
        progress: a bar by "epoch" or by "iteration", or None.
        loggers: ignite's, such as `TensorboardLogger`. They get "training/METRIC" and "optimizer_N/lr" on rank 0.
        profiler: with one, `history` times each epoch.
        seed: fixes the order, sampling, dropout and what hooks draw, but not the first weights.

    Example:
        ```python
        trainer = Trainer(model, GraphTask(graph), torch.optim.Adam(model.parameters(), 0.01)).fit()
        print(trainer.evaluate(trainer.task.split("test"))["accuracy"])
        ```
    """

    def __init__(
        self,
        model: nn.Module,
        task: Task,
        optimizers: Optimizer | Sequence[Optimizer],
        *,
        stages: Sequence[Stage] = (Stage(),),
        schedulers: LRScheduler | Sequence[LRScheduler] = (),
        schedule_by: str = "epoch",
        loss: LossFunction = cross_entropy,
        metrics: Mapping[str, Metric] | None = None,
        monitor: str = "val_accuracy",
        mode: str | None = None,
        patience: int | None = 100,
        validate_every: int = 1,
        clip_norm: float | None = 5.0,
        precision: str = "float32",
        progress: str | None = "epoch",
        loggers: Sequence[BaseLogger] = (),
        profiler: TimeProfiler | None = None,
        seed: int = 0,
    ) -> None:
        whole_number("validate_every", validate_every)
        whole_number("the number of stages", len(stages))
        names = dict.fromkeys(["loss", "accuracy", *(f"val_{name}" for name in ("loss", "accuracy", *(metrics or ())))])
        if monitor not in names:
            raise ValueError(f"monitor is {monitor!r}. Choose from {', '.join(names)}, or add it to metrics.")
        self.model, self.task, self.stages, self.seed = model, task, tuple(stages), seed
        self.best = Best(model, monitor, mode, patience)
        self.log: list[dict[str, float]] = []
        self.stage = self.stage_epoch = 0  # how many stages are finished, and how many epochs of the next
        self.checkpoint: Path | None = None  # the file that a finished run has left
        self._validate_every, self._fitted = validate_every, False
        self._place = place = Placement(str(next(model.parameters()).device), precision)
        self._updates = updates = Updates(optimizers, schedulers, schedule_by, clip_norm, place.scaler())
        updates.check_direction(monitor, self.best.mode)
        self.parts: dict[str, Any] = {"model": model, "task": task, "updates": updates, "best": self.best}

        self._replica = Replica(model, profiler)
        self.engine = training_engine(self._replica, task, loss, updates, place, profiler)
        self.evaluator = evaluation_engine(model, task, loss, place, metrics or {})
        self.engine.add_event_handler(Events.EPOCH_STARTED, self._begin_epoch)
        self.history = History(self.engine, profiler.attach(self.engine, self.evaluator)) if profiler else None
        self.engine.add_event_handler(Events.EPOCH_COMPLETED, self._validate)
        attach_reports(self.engine, progress, loggers, updates.optimizers)

    def fit(
        self,
        checkpoint_dir: str | Path | None = None,
        checkpoint_every: int = 1,
        run: Mapping[str, Any] | None = None,
        resume: bool = True,
    ) -> "Trainer":
        """Train, and leave the best weights in the model.

        Args:
            checkpoint_dir: with one, an interrupted run goes on from its last checkpoint.
            checkpoint_every: epochs between checkpoints.
            run: whatever else tells this run from another, such as the dropout rate.
            resume: False starts again, whatever checkpoint there is.
        """
        whole_number("checkpoint_every", checkpoint_every)
        if self._fitted:
            raise RuntimeError("This trainer has run. Make a new one; with the same checkpoint_dir it goes on.")
        self._fitted, checkpoints = True, None
        epochs = self.history.epochs if self.history else []
        # Added only now, so that they follow the caller's hooks.
        self.engine.add_event_handler(Events.EPOCH_STARTED, self._load_epoch)
        self.engine.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)
        if checkpoint_dir is not None:
            checkpoints = Checkpoints(checkpoint_dir, {**(run or {}), "trainer": self._identity()}, {"trainer": self})
            earlier = checkpoints.restore() if resume else []
            if self.history:
                self.history.resume(earlier)
            self.engine.add_event_handler(Events.EPOCH_COMPLETED(every=checkpoint_every), checkpoints.save, epochs)

        if self.stage < len(self.stages):
            most = sum(stage.epochs for stage in self.stages)
            self.engine.load_state_dict({"epoch": len(self.log), "max_epochs": most, "epoch_length": 1})
            device = self._place.device
            with self._replica, borrowed_globals(), torch.random.fork_rng([device] if device.type == "cuda" else []):
                self.engine.run([None])
        if self.stage < len(self.stages):  # a hook has terminated the engine
            self.best.restore()
        elif checkpoints:
            checkpoints.save(epochs)
            self.checkpoint = checkpoints.finish()
        self.model.eval()
        return self

    def evaluate(self, batches: Any) -> dict[str, Any]:
        """The model's metrics over all ranks' batches."""
        share_buffers(self.model)
        with evaluating(self.model):
            return dict(evaluated(self.evaluator, batches))

    def state_dict(self) -> dict[str, Any]:
        """The state between two epochs. It needs no generator's: each epoch seeds them anew."""
        parts = {name: part.state_dict() for name, part in self.parts.items()}
        position = {"stage": self.stage, "stage_epoch": self.stage_epoch, "log": list(self.log)}
        return {"version": STATE_VERSION, **position, "parts": parts}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["version"] != STATE_VERSION:
            raise ValueError(f"The trainer's state has version {state['version']}. Upgrade loaderbench to load it.")
        if state["parts"].keys() != self.parts.keys():
            raise ValueError(f"The state has the parts {', '.join(state['parts'])}. Give trainer.parts the same ones.")
        for name, part in self.parts.items():
            part.load_state_dict(state["parts"][name])
        self.stage, self.stage_epoch, self.log = state["stage"], state["stage_epoch"], list(state["log"])

    def _identity(self) -> list[Any]:
        shapes = [[name, *weight.shape] for name, weight in self.model.named_parameters()]
        stopping = [self.best.monitor, self.best.mode, self.best.patience, self._validate_every]
        schedule = [self.seed, [stage.epochs for stage in self.stages], stopping, str(self._place.dtype)]
        return [shapes, schedule, self._updates.identity(), self.task.identity()]

    def _reseed(self, *part: int) -> None:
        key = derive(self.seed, self.engine.state.epoch, *part)
        seed_globals(key)
        if self._place.device.type == "cuda":
            torch.cuda.manual_seed(key)

    def _begin_epoch(self) -> None:
        self._reseed(_BEFORE)  # alike on all ranks, so that hooks keep their graphs and models alike
        self.engine.state.metrics = {}
        if not self.stage_epoch and (hook := self.stages[self.stage].before):
            hook(self)

    def _load_epoch(self) -> None:
        state = self.engine.state
        batches = self.task.training_batches(self.model, state.epoch - 1, self.seed)
        if not len(batches):
            raise ValueError(f"Epoch {state.epoch} has no batch. Give a smaller batch size, or fewer ranks.")
        # A hook may have changed the epoch's length, and ignite holds that iteration = epoch x length.
        state.epoch_length, state.iteration = len(batches), len(batches) * (state.epoch - 1)
        self.model.train()
        self._reseed(_STEPS, idist.get_rank())
        self.engine.set_data(batch for each in [batches] for batch in each)  # lazy, so its start counts as "data"

    def _validate(self) -> None:
        self._reseed(_AFTER)
        epoch, metrics = self.engine.state.epoch, self.engine.state.metrics
        if not math.isfinite(metrics["loss"]):
            raise FloatingPointError(
                f"The loss is {metrics['loss']} in epoch {epoch}. Lower the rate, or fix the data."
            )
        self.stage_epoch += 1
        due = self.stage_epoch % self._validate_every == 0 or self.stage_epoch == self.stages[self.stage].epochs
        if due:
            metrics |= {f"val_{name}": value for name, value in self.evaluate(self.task.validation_batches()).items()}
            self.best.consider(metrics, epoch)
        self._updates.end_epoch(metrics[self.best.monitor] if due else None)
        numbers = {name: float(value) for name, value in metrics.items() if isinstance(value, int | float)}
        self.log.append({"stage": self.stage, **numbers})
        if self.history:
            self.history.add(val_accuracy=metrics.get("val_accuracy"))

    def _end_epoch(self) -> None:
        stage = self.stages[self.stage]
        if self.stage_epoch < stage.epochs and not self.best.exhausted:
            return
        self.best.restore()
        if self.best.exhausted:  # or the next stage would end at its first validation that sets no record
            self.best.waited = 0
        if stage.after:
            stage.after(self)
        self.stage, self.stage_epoch = self.stage + 1, 0
        if self.stage == len(self.stages):
            self.engine.terminate()
