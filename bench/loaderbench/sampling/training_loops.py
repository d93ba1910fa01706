"""Following the epoch that Lightning or ignite is in.

Neither tells a loader. Lightning reaches only a sampler's `set_epoch`, and hands back a loader's state only for some
checkpoints, and only if it had not touched the loader before. So an iterator looks among its callers for the training
loop, once, as it begins. All that is used of Lightning's private API is in this module.
"""

import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import length_hint
from types import FrameType
from typing import Any

from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.distributed.sharder import shards_itself
from loaderbench.sampling.epochs import EpochTracker
from loaderbench.sampling.position import Cursor, Position
from loaderbench.sampling.sampler_state import Sampling

_LIGHTNING = ("lightning.pytorch", "pytorch_lightning")


@dataclass
class _Slot:
    """What outlasts a loader that Lightning builds anew for each epoch."""

    seeds: list[list[int] | None] | None = None  # of each of its trackers
    first_epoch: int | None = None
    loaded: list[dict[str, Any]] | None = None  # the checkpoint's states, once ours is taken from them
    saved: Position | None = None  # of the loaded state, until training goes on
    seeds_shared: bool = False


_slots: "weakref.WeakKeyDictionary[Any, dict[int, _Slot]]" = weakref.WeakKeyDictionary()  # of each fit loop


class EpochStart:
    """Made at iter(), and called for the iterator's first batch."""

    def __init__(self, loader: Any, epochs: EpochTracker) -> None:
        self._loader = loader
        self._epochs = epochs
        self._created_at = epochs.begun
        if fit := _LightningFit.reading(loader, epochs):
            fit.take_state()

    def __call__(self, sampling: Sampling) -> tuple[Cursor, Iterator[BatchIndices]]:
        if fit := _LightningFit.reading(self._loader, self._epochs):
            fit.follow(sampling)
        else:
            _follow_ignite(self._loader, self._epochs)
        cursor, batches = self._epochs.begin(sampling, self._created_at)
        cursor.iteration.leads = fit is not None
        return cursor, batches


class _LightningFit:
    """A fit loop that is fetching from one of our loaders."""

    def __init__(self, loop: Any, loader: Any, epochs: EpochTracker, number: int) -> None:
        self._loop = loop
        self._loader = loader
        self._epochs = epochs
        self._number = number  # among the loaders that have a state
        self._slot = _slots.setdefault(loop, {}).setdefault(number, _Slot())

    @classmethod
    def reading(cls, loader: Any, epochs: EpochTracker) -> "_LightningFit | None":
        for package in _LIGHTNING:
            loop = _caller_in(f"{package}.loops.fit_loop")
            fetcher = loop and _caller_in(f"{package}.loops.fetchers")
            if fetcher is not None and fetcher is loop._data_fetcher:
                stateful = filter(_has_state, loop._combined_loader.flattened)
                for number, one in enumerate(stateful):
                    if one is loader:
                        return cls(loop, loader, epochs, number)
        return None

    def take_state(self) -> bool:
        """Load the state that Lightning has left in its checkpoint, if there is one."""
        slot = self._slot
        states = self._loop._combined_loader_states_to_load
        loads = self._number < len(states) and states is not slot.loaded
        if loads:
            slot.loaded = states
            with suppress(*([] if self._loop.restarting else [ValueError, KeyError])):  # new data may follow an epoch
                self._loader.load_state_dict(states[self._number])
        slot.saved = self._epochs.loaded or slot.saved
        if self._epochs.restored:
            slot.seeds = [one.seeds for one in self._epochs.trackers]
        if self._epochs.first_epoch is not None and self._is_resumed():
            slot.first_epoch = self._epochs.first_epoch
        return loads

    def follow(self, sampling: Sampling) -> None:
        loaded_late = self.take_state()
        self._keep_seeds(sampling)
        epoch, batches = self._place()
        self._align(epoch, batches)
        start = self._start(sampling, epoch, batches)
        told = self._loop.epoch_progress.current.processed
        if start.samples and start.origin:
            sampling.restore({**sampling.state(), "epochs": start.origin["epochs"]})
        elif loaded_late or self._loop._data_fetcher.length is None or told != start.epoch:
            # Lightning has told the sampler before the state was loaded, or not yet, or an epoch that it counted twice.
            sys.modules[type(self._loop).__module__]._set_sampler_epoch(self._loader, start.epoch)
        self._epochs.first_epoch = self._slot.first_epoch
        self._epochs.move_to(start)

    def _is_resumed(self) -> bool:
        return self._loop.epoch_loop.batch_progress.total.ready > 0

    def _place(self) -> tuple[int, int]:
        """The trainer's epoch, and the batches that it has had of it."""
        fetcher = self._loop._data_fetcher
        epochs = self._loop.epoch_progress.current
        if fetcher.length is not None or fetcher.fetched:
            return epochs.completed, fetcher.fetched
        # With no length, Lightning fetches a batch before it has set its counters right.
        batches = self._loop.epoch_loop.batch_progress
        if epochs.started <= epochs.processed:
            return epochs.processed, 0
        return (epochs.processed + 1, 0) if batches.is_last_batch else (epochs.processed, batches.current.processed)

    def _keep_seeds(self, sampling: Sampling) -> None:
        """A checkpoint has the first rank's seeds, and those of one loader, so they must serve all."""
        slot = self._slot
        epochs = self._epochs
        epochs.roots(sampling)
        slot.seeds = slot.seeds or [one.seeds for one in epochs.trackers]
        if epochs.seed is None and not slot.seeds_shared and shards_itself(sampling.index_sampler):
            slot.seeds = self._loop.trainer.strategy.broadcast(slot.seeds)
            slot.seeds_shared = True
        for one, seeds in zip(epochs.trackers, slot.seeds or (), strict=False):
            if one.seed is None:
                one.seeds = seeds

    def _start(self, sampling: Sampling, epoch: int, batches: int) -> Position:
        slot = self._slot
        iterations = self._epochs.iterations
        if slot.first_epoch is None and not self._is_resumed():
            # A loader that was put somewhere, or that an earlier trainer has used, goes on from there.
            goes_on = iterations.chosen or self._epochs.first_epoch is not None
            slot.first_epoch = self._epochs.next_epoch(sampling) if goes_on else 0
            if goes_on:
                return self._epochs.next_start(sampling)
        known = self._epochs.loaded or self._epochs.next_start(sampling)
        length = length_hint(self._loader, 0)
        total = self._loop._data_fetcher.length
        if total is not None and batches >= total:  # a checkpoint of the epoch's end, which Lightning enters once more
            return replace(known, skip=sys.maxsize, rolls_over=False)
        if length:
            cycle, batches = divmod(batches, length)  # beside a longer loader, it is read several times an epoch
        else:
            cycle, batches = (batches, 0) if self._loop._data_fetcher.fetched else (0, batches)
        if batches and known.batches == batches:
            return replace(known, rolls_over=False)
        slot.first_epoch = slot.first_epoch or 0
        epoch += slot.first_epoch
        begun = (known.epoch, known.variant) == (epoch, cycle)
        return Position(epoch, variant=cycle, origin=known.origin if begun else None, skip=batches)

    def _align(self, epoch: int, batches: int) -> None:
        """Number the epochs on from the loaded state. Lightning counts twice one in which max_steps ended a run."""
        slot = self._slot
        saved = slot.saved
        slot.saved = None
        if saved is None or not self._is_resumed():
            return
        following = saved.epoch + (saved.batches > 0)
        offset = following - (batches > 0) - epoch
        if slot.first_epoch is not None:
            slot.first_epoch = min(slot.first_epoch, offset)
        elif batches:  # the state did not follow a trainer, and may be ahead of it
            slot.first_epoch = max(offset, 0)


def _follow_ignite(loader: Any, epochs: EpochTracker) -> None:
    """A new loader that a running or resumed engine reads starts at the engine's epoch."""
    if not epochs.begun and not epochs.iterations.chosen:
        engine = _caller_in("ignite.engine.engine")
        if engine is not None and engine.state.dataloader is loader and engine.state.epoch > 1:
            epochs.move_to(Position(engine.state.epoch - 1))


def _caller_in(module: str) -> Any:
    """The nearest object whose method, defined in that module, is running."""
    frame: FrameType | None = sys._getframe() if module in sys.modules else None
    while frame is not None:
        if frame.f_globals.get("__name__") == module and "self" in frame.f_code.co_varnames:
            return frame.f_locals["self"]
        frame = frame.f_back
    return None


def _has_state(loader: Any) -> bool:
    return hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")
