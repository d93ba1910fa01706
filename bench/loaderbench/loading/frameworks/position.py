"""Moving a loader's position for a training library."""

import copy
from typing import Any

from loaderbench.loading.loader import TensorizedLoader
from loaderbench.sampling.epochs import EpochTracker


def fresh_copy(loader: TensorizedLoader, **changes: Any) -> TensorizedLoader:
    """A copy with other attributes, at epoch 0, that gives whole epochs on every rank."""
    clone = copy.copy(loader)
    vars(clone).update(changes, distributed=False)
    clone.tracker = EpochTracker(clone.seed)
    return clone


def has_chosen_epoch(loader: TensorizedLoader) -> bool:
    """Whether `set_epoch` or `load_state_dict` has been called since the last iterator began."""
    return loader.tracker.iterations.chosen


def start_at(loader: TensorizedLoader, epoch: int, batches: int) -> None:
    """As `set_epoch`, except that a sampler keeps the epoch that the script told it."""
    loader.tracker.set_epoch(epoch, batches)


def leave_finished_epoch(loader: TensorizedLoader) -> bool:
    """Go on to the next epoch if the loaded state was saved at a last batch, and say whether it was."""
    finished = has_chosen_epoch(loader) and loader.state_dict()["epoch"] < loader.epoch
    if finished:
        start_at(loader, loader.epoch, 0)
    return finished


def rewind(loader: TensorizedLoader, state: dict[str, Any]) -> None:
    """Go back to the start of the epoch, if the state that was just loaded lies inside one."""
    if loader.epoch == state["epoch"]:
        start = {"position": 0, "batches": 0, "skip": 0, "last_indices": [], "samplers": state["samplers_at_start"]}
        loader.load_state_dict({**state, **start})
