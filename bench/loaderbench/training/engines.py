"""The trainer's two ignite engines, each with the metrics "loss" and "accuracy"."""

import gc
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import ignite.distributed as idist
from ignite.engine import Engine
from ignite.metrics import Accuracy, Loss, Metric
from ignite.utils import convert_tensor
from torch import Tensor, nn

from loaderbench.diagnosis.profiler import OTHER_RANKS, TRANSFER, TimeProfiler
from loaderbench.parallel.replica import distribute
from loaderbench.training.placement import Placement
from loaderbench.training.task import Task
from loaderbench.training.updates import Updates

LossFunction = Callable[[Tensor, Tensor], Tensor]


class Replica:
    """The module that trains. It is distributed only inside a `with` block.

    A `DistributedDataParallel` that lived on would keep the process group's threads, which can abort Python's exit.
    """

    def __init__(self, model: nn.Module, profiler: TimeProfiler | None) -> None:
        self.module, self._model, self._profiler = model, model, profiler

    def __enter__(self) -> None:
        self.module = distribute(self._model, self._profiler)

    def __exit__(self, *error: object) -> None:
        if self.module is not self._model:
            self.module = self._model
            gc.collect()  # it is part of a reference cycle


def training_engine(
    replica: Replica, task: Task, loss: LossFunction, updates: Updates, place: Placement, profiler: TimeProfiler | None
) -> Engine:
    ranks = idist.get_world_size()

    def section(bucket: str) -> AbstractContextManager[None]:
        return profiler.section(bucket) if profiler else nullcontext()

    def train_step(engine: Engine, batch: Any) -> tuple[Tensor, Tensor]:
        with section(TRANSFER):
            batch = convert_tensor(batch, place.device)
        with place.autocast():
            outputs, labels = task.predict(replica.module, batch)
        count = total = len(labels)
        if ranks > 1:  # they average their gradients, so each must weigh its own by its share of the labels
            with section(OTHER_RANKS):
                total = int(idist.all_reduce(count))
        if total:
            updates.step(_mean(loss, outputs.float(), labels) * (count * ranks / total))
        return outputs.detach().float(), labels

    return _measured(Engine(train_step), loss, place, {})


def evaluation_engine(
    model: nn.Module, task: Task, loss: LossFunction, place: Placement, metrics: Mapping[str, Metric]
) -> Engine:
    def evaluation_step(engine: Engine, batch: Any) -> tuple[Tensor, Tensor]:
        with place.autocast():
            outputs, labels = task.predict(model, convert_tensor(batch, place.device))
        return outputs.float(), labels

    return _measured(Engine(evaluation_step), loss, place, metrics)


def _mean(loss: LossFunction, outputs: Tensor, labels: Tensor) -> Tensor:
    """Without labels it is zero, not NaN, and still reaches every weight, as the other ranks expect."""
    return loss(outputs, labels) if len(labels) else outputs.sum()


def _measured(engine: Engine, loss: LossFunction, place: Placement, more: Mapping[str, Metric]) -> Engine:
    usual = {"loss": Loss(partial(_mean, loss), device=place.device), "accuracy": Accuracy(device=place.device)}
    for name, metric in {**usual, **more}.items():
        metric.attach(engine, name)
    return engine
