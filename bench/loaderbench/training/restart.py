"""What lets a notebook's training cell be run again, after an interruption or after its end."""

import tempfile
import weakref
from collections.abc import Mapping
from typing import Any

import torch
from ignite.engine import Engine, Events

from loaderbench.training.checkpoints import Checkpoints
from loaderbench.training.history import History


class Restart:
    """Keeps the first state of `parts`, which have `state_dict()`, on disk, where it counts in no memory figure."""

    def __init__(self, trainer: Engine, history: History, parts: Mapping[str, Any]) -> None:
        self._trainer = trainer
        self._history = history
        self._parts = parts
        self._first = tempfile.TemporaryFile()  # noqa: SIM115  # closed with this object
        weakref.finalize(self, self._first.close)
        torch.save({name: part.state_dict() for name, part in parts.items()}, self._first)
        self._random_state: torch.Tensor | None = None
        self._checkpoints: Checkpoints | None = None
        trainer.interrupt_resume_enabled = False  # with it, the run after an exception returns without training

    def rewind(self, epochs: int, checkpoints: Checkpoints | None = None, resume: bool = True) -> int:
        """Put a run of `epochs` at its last checkpoint, or else at its start. Returns the number of finished epochs."""
        if self._random_state is None:
            self._random_state = torch.get_rng_state()
            self._trainer.add_event_handler(Events.EPOCH_COMPLETED, self._save)  # after the handler that evaluates
        else:
            torch.set_rng_state(self._random_state)
            self._load_first_state()
        self._checkpoints = checkpoints
        self._history.clear(planned=epochs)
        self._history.resume(checkpoints.restore() if checkpoints and resume else [])
        return len(self._history.epochs)

    def _load_first_state(self) -> None:
        self._first.seek(0)
        for name, state in torch.load(self._first, weights_only=False).items():
            self._parts[name].load_state_dict(state)

    def _save(self) -> None:
        if self._checkpoints:
            self._checkpoints.save(self._history.epochs)
