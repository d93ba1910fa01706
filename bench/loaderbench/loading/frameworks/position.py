"""Moving a loader's position for a training library. The adapters reach the loader's internals only through here."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

from loaderbench.loading.iterator import LoaderIterator
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.epochs import EpochTracker
from loaderbench.sampling.position import Cursor
from loaderbench.sampling.sampler_state import Sampling


def load_jobs(loader: TensorizedLoader, jobs: Iterator[BatchIndices]) -> Iterator[Any]:
    """Their batches. The loader does not move."""
    return LoaderIterator(loader, lambda: (Cursor.detached(), jobs))


def first_jobs(loader: TensorizedLoader, epoch: int, count: int) -> list[BatchIndices]:
    return loader._epochs.replay(Sampling.of(loader), epoch, range(count), 0)


def batch_finisher(loader: TensorizedLoader) -> Callable[[Any], Any] | None:
    """What the loader does to a batch that a plain DataLoader made, if anything."""
    return loader._dress if loader._extras() else None


def fresh_copy(loader: TensorizedLoader, **changes: Any) -> TensorizedLoader:
    """A copy with other attributes, at epoch 0, that gives whole epochs on every rank."""
    twin = copy.copy(loader)
    vars(twin).update(changes, distributed=False)
    vars(twin)["_epochs"] = EpochTracker(twin.seed)
    return twin


def has_chosen_epoch(loader: TensorizedLoader) -> bool:
    """Whether `set_epoch` or `load_state_dict` has been called since the last iterator began."""
    return loader._epochs.iterations.chosen


def start_at(loader: TensorizedLoader, epoch: int, batches: int) -> None:
    """As `set_epoch`, except that a sampler keeps the epoch that the script told it."""
    loader._epochs.set_epoch(epoch, batches)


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
