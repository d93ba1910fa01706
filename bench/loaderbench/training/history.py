"""A trainer's epochs, as a record holds them."""

import math
from collections.abc import Sequence
from typing import Any

import ignite.distributed as idist
from ignite.engine import Engine, Events

from loaderbench.diagnosis.profiler import START_UP, TimeProfiler
from loaderbench.parallel.collectives import gathered, wait_for_all
from loaderbench.parallel.profiles import rank_fields
from loaderbench.results.record import Epoch, Training
from loaderbench.system.disturbance import Watch
from loaderbench.system.memory import memory_in_use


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
        self.clear()
        trainer.add_event_handler(Events.STARTED, self._start_run)
        trainer.add_event_handler(Events.COMPLETED | Events.TERMINATE, self._end_run)
        trainer.add_event_handler(Events.EPOCH_STARTED, self._start)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._stop)
        self._together = False
        if idist.get_world_size() > 1:
            trainer.add_event_handler(Events.ITERATION_STARTED, self._start_together)

    def clear(self, planned: int | None = None) -> None:
        """Forget every epoch, for a run that starts again. With `planned`, it is whole only with that many."""
        self.epochs.clear()
        self.notes.clear()
        self._planned = planned
        self._watch = Watch()
        self._runs = 0
        self._running = False
        self._last_added: int | None = None
        self._fault: str | None = None

    def resume(self, epochs: Sequence[Epoch]) -> None:
        """Begin with the epochs of an interrupted run, if there are any, and note that for the record."""
        self.epochs += epochs
        if epochs:
            self.notes.append(f"Resumed after epoch {len(epochs)}; the profile covers the rest.")
        if any(epoch.ranks != idist.get_world_size() for epoch in epochs):
            self.notes.append("Epochs that ran on another number of ranks are left out of the speed.")

    def add(self, **accuracies: float | None) -> Epoch:
        """Keep the epoch that has just ended, with `train_accuracy`, `val_accuracy` or `val_top5`."""
        if self._last_added == self._trainer.state.epoch:
            self._fault = self._fault or f"epoch {self._last_added} was kept twice"
        self._last_added = self._trainer.state.epoch
        metrics = self._trainer.state.metrics
        loss, running = float(metrics["loss"]), metrics["accuracy"]
        ranks = idist.get_world_size()
        self.epochs.append(Epoch(seconds=self._seconds, loss=loss, running_accuracy=running, ranks=ranks, **accuracies))
        return self.epochs[-1]

    def training(self, images: int, **fields: Any) -> Training:
        """The whole run, given the images in an epoch and any other fields of `Training`. Call it on every rank.

        Raises `RuntimeError` unless the epochs are those of one run that came to its end.
        """
        if fault := self._why_incomplete():
            raise RuntimeError(
                f"The run is incomplete, so it gives no record: {fault}. "
                "Run the notebook again from the cell that makes the model."
            )
        fields |= rank_fields(self._profiler.seconds)
        memory = sum(gathered(self._peak_memory))
        fields["epochs_disturbance"] = max(gathered(self._watch.disturbance))
        fields["reference_seconds"] = self._watch.reference_seconds
        return Training(images=images, epochs=tuple(self.epochs), peak_memory_bytes=memory, **fields)

    def _why_incomplete(self) -> str | None:
        if self._fault:
            return self._fault
        if self._running:
            return f"training was interrupted in epoch {self._trainer.state.epoch}"
        if not self.epochs:
            return "no epoch has ended"
        if self._planned not in (None, len(self.epochs)) and not self._trainer.should_terminate:
            return f"it has {len(self.epochs)} of {self._planned} epochs"
        return None

    def _start_run(self) -> None:
        if self._running:
            self._fault = "training went on from the middle of an interrupted epoch"
        elif self._runs and not self._trainer.state.epoch:
            self._fault = "training started again on a model that was trained already"
        self._runs += 1
        self._running = True

    def _end_run(self) -> None:
        self._running = False

    def _clock(self) -> float:
        seconds = self._profiler.seconds
        return sum(seconds.values()) - seconds[START_UP]

    def _start(self) -> None:
        self._watch.start()
        self._started = self._clock()

    def _start_together(self) -> None:
        """The wait for another rank's first batch is start-up too."""
        if not self._together:
            self._together = True
            with self._profiler.section(START_UP):
                wait_for_all()

    def _stop(self) -> None:
        self._seconds = self._clock() - self._started
        self._watch.stop()
        self._unread_seconds += self._seconds
        if self._unread_seconds >= 1:  # memory is slow to read, so only between epochs, and once a second at most
            self._peak_memory, self._unread_seconds = max(self._peak_memory, memory_in_use().held), 0.0
