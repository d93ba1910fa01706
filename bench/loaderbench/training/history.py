"""A trainer's epochs, as a record holds them."""

from typing import Any

from ignite.engine import Engine, Events

from loaderbench.diagnosis.profiler import START_UP, TimeProfiler
from loaderbench.measuring.memory import memory_in_use
from loaderbench.results.record import Epoch, Training


class History:
    """Times each epoch without the start-up, and keeps its metrics.

    Make it before adding the handler that evaluates, so that the epoch's clock stops first. The trainer must have the
    metrics "loss" and "accuracy".
    """

    def __init__(self, trainer: Engine, profiler: TimeProfiler) -> None:
        self.epochs: list[Epoch] = []
        self._trainer, self._profiler = trainer, profiler
        self._started = self._seconds = 0.0
        self._peak_memory = 0
        trainer.add_event_handler(Events.EPOCH_STARTED, self._start)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._stop)

    def add(self, **accuracies: float | None) -> Epoch:
        """Keep the epoch that has just ended, with `train_accuracy`, `val_accuracy` or `val_top5`."""
        metrics = self._trainer.state.metrics
        loss, running = float(metrics["loss"]), metrics["accuracy"]
        self.epochs.append(Epoch(seconds=self._seconds, loss=loss, running_accuracy=running, **accuracies))
        return self.epochs[-1]

    def training(self, images: int, **fields: Any) -> Training:
        """The whole run, given the images in an epoch and any other fields of `Training`."""
        profile = self._profiler.seconds
        return Training(
            images=images, epochs=tuple(self.epochs), profile=profile, peak_memory_bytes=self._peak_memory, **fields
        )

    def _clock(self) -> float:
        seconds = self._profiler.seconds
        return sum(seconds.values()) - seconds[START_UP]

    def _start(self) -> None:
        self._started = self._clock()

    def _stop(self) -> None:
        self._seconds = self._clock() - self._started
        self._peak_memory = max(self._peak_memory, memory_in_use().held)  # slow to read, so only between epochs
