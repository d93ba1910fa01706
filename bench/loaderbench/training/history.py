"""A trainer's epochs, as a record holds them."""

import math
from collections.abc import Sequence
from typing import Any

import ignite.distributed as idist
from ignite.engine import Engine, Events

from loaderbench.diagnosis.profiler import START_UP, TimeProfiler
from loaderbench.measuring.memory import memory_in_use
from loaderbench.parallel.collectives import gathered, wait_for_all
from loaderbench.parallel.profiles import rank_fields
from loaderbench.results.record import Epoch, Training


class History:
    """Times each epoch without the start-up, and keeps its metrics.

    Make it before adding the handler that evaluates, so that the epoch's clock stops first. The trainer must have the
    metrics "loss" and "accuracy".
    """

    def __init__(self, trainer: Engine, profiler: TimeProfiler) -> None:
        self.epochs: list[Epoch] = []
        self.notes: list[str] = []
        self._trainer, self._profiler = trainer, profiler
        self._started = self._seconds = 0.0
        self._peak_memory, self._unread_seconds = 0, math.inf
        trainer.add_event_handler(Events.EPOCH_STARTED, self._start)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._stop)
        self._together = False
        if idist.get_world_size() > 1:
            trainer.add_event_handler(Events.ITERATION_STARTED, self._start_together)

    def resume(self, epochs: Sequence[Epoch]) -> None:
        """Begin with the epochs of an interrupted run, if there are any, and note that for the record."""
        self.epochs += epochs
        if epochs:
            self.notes.append(f"Resumed after epoch {len(epochs)}; the profile covers the rest.")
        if any(epoch.ranks != idist.get_world_size() for epoch in epochs):
            self.notes.append("Epochs that ran on another number of ranks are left out of the speed.")

    def add(self, **accuracies: float | None) -> Epoch:
        """Keep the epoch that has just ended, with `train_accuracy`, `val_accuracy` or `val_top5`."""
        metrics = self._trainer.state.metrics
        loss, running = float(metrics["loss"]), metrics["accuracy"]
        ranks = idist.get_world_size()
        self.epochs.append(Epoch(seconds=self._seconds, loss=loss, running_accuracy=running, ranks=ranks, **accuracies))
        return self.epochs[-1]

    def training(self, images: int, **fields: Any) -> Training:
        """The whole run, given the images in an epoch and any other fields of `Training`. Call it on every rank."""
        fields |= rank_fields(self._profiler.seconds)
        memory = sum(gathered(self._peak_memory))
        return Training(images=images, epochs=tuple(self.epochs), peak_memory_bytes=memory, **fields)

    def _clock(self) -> float:
        seconds = self._profiler.seconds
        return sum(seconds.values()) - seconds[START_UP]

    def _start(self) -> None:
        self._started = self._clock()

    def _start_together(self) -> None:
        """The wait for another rank's first batch is start-up too."""
        if not self._together:
            self._together = True
            with self._profiler.section(START_UP):
                wait_for_all()

    def _stop(self) -> None:
        self._seconds = self._clock() - self._started
        self._unread_seconds += self._seconds
        if self._unread_seconds >= 1:  # memory is slow to read, so only between epochs, and once a second at most
            self._peak_memory, self._unread_seconds = max(self._peak_memory, memory_in_use().held), 0.0
