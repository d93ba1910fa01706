"""A graph loader's position among batches of ids that something else has made. A position counts batches."""

from collections import deque
from collections.abc import Iterable, Iterator, Sized
from itertools import chain, islice
from typing import Any, cast

import numpy as np
import torch
from torch.utils.data import DataLoader

from loaderbench.randomness import borrowed_globals, derive
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.distributed.epochs import DistributedEpochTracker
from loaderbench.sampling.epochs import EpochTracker, check_version, checked_seed
from loaderbench.sampling.ids.dataset import TensorizedIds
from loaderbench.sampling.order import privately, samplers_of
from loaderbench.sampling.position import Cursor, Iteration, Position
from loaderbench.sampling.sampler_state import Sampling
from loaderbench.sampling.training_loops import EpochStart
from loaderbench.system.process_group import rank_and_world_size
from loaderbench.torch_internals import PERSISTENT_ITERATOR

_NO_IDS = np.empty(0, np.int64)


class GraphEpochTracker(EpochTracker):
    """Each epoch, the ids are told its number and get global generators of their own, so that it can be read again."""

    def __init__(self, ids: Iterable[Any], seed: int | None) -> None:
        super().__init__(checked_seed(seed))
        if isinstance(ids, torch.Tensor | np.ndarray) and ids.ndim < 2:
            raise TypeError("ids must give batches of ids. Pass the ids themselves as input_nodes.")
        self._ids = ids
        self._was_read = False
        inner = ids.dataset if isinstance(ids, DataLoader) else ids
        self._tensorized = inner if isinstance(inner, TensorizedIds) else None
        self._stock = ids if isinstance(ids, DataLoader) and self._tensorized is None else None
        self._identity: list[Any] | None = None  # of the loader that the position belongs to
        self._current_identity: list[Any] | None = None

    def __len__(self) -> int:
        return len(cast(Sized, self._ids))

    @property
    def is_short(self) -> bool:
        """Whether an epoch is over before threads would have started."""
        try:
            return len(self) <= 2
        except TypeError:
            return False

    @property
    def epoch(self) -> int:
        """The epoch that the next iterator runs."""
        return self.next_epoch(Sampling(()))

    @property
    def on_many_ranks(self) -> bool:
        return self._shared is not None and self._shared.on_many_ranks

    @property
    def trackers(self) -> list[EpochTracker]:
        return [self] if self._tensorized is None else [self, self._tensorized.tracker]

    @property
    def _shared(self) -> DistributedEpochTracker | None:
        tracker = None if self._tensorized is None else self._tensorized.tracker
        return tracker if isinstance(tracker, DistributedEpochTracker) else None

    def start(self, begin: EpochStart, identity: list[Any]) -> tuple[Cursor, Iterator[BatchIndices]]:
        self._current_identity = identity
        cursor, batches = begin(self._samplers())
        self._identity = identity
        return cursor, batches

    def batches_from(self, sampling: Sampling, start: Position) -> tuple[Position, Iterator[BatchIndices]]:
        if start.samples and not self._is_over(sampling, start) and self._current_identity != self._identity:
            raise ValueError(
                "The state was saved inside an epoch, with another graph or other settings. "
                "Build the same loader, or start a new epoch with set_epoch instead."
            )
        return super().batches_from(sampling, start)

    def count_batches(self, sampling: Sampling) -> int:
        return len(self)

    def peeked_alone(self, peek: Iteration, wait: bool) -> bool:
        return self._shared is not None and self._shared.peeked_alone(peek, wait)

    def announce(self, start: Position, visit: int | None = None) -> str:
        return "" if self._shared is None else self._shared.rendezvous.announce(start, visit, "graph")

    def save(self) -> dict[str, Any]:
        ids = None if self._tensorized is None else self._tensorized.state_dict(batches=0)
        return {**self.state(self._samplers()), "graph": self._identity, "ids": ids}

    def load(self, state: dict[str, Any]) -> None:
        check_version(state if "graph" in state else {}, "graph loader")
        if (state["ids"] is None) != (self._tensorized is None):
            raise ValueError("The state was saved with another kind of ids. Build this loader alike.")
        if self._tensorized is not None:
            self._tensorized.load_state_dict(state["ids"])  # for its seed
        self.restore(self._samplers(), state)
        self._identity = state["graph"]

    def _is_over(self, sampling: Sampling, position: Position) -> bool:
        return super()._is_over(Sampling(()), position)  # by the count of batches, whatever the ids' own sampler

    def _reads_at_once(self, sampling: Sampling) -> bool:
        return False

    def _rank(self, sampling: Sampling) -> int:
        return rank_and_world_size()[0] if self._stock is None else sampling.rank

    def _samplers(self) -> Sampling:
        """Those of a stock DataLoader, whose generators a state must hold."""
        if self._stock is None:
            return Sampling(())
        if self._stock.persistent_workers and getattr(self._stock, PERSISTENT_ITERATOR) is None:
            with borrowed_globals():
                iter(self._stock)  # the first epoch of such a loader draws one number more than the later ones
        return Sampling.of(self._stock)

    def roots(self, sampling: Sampling) -> list[int]:
        if self.seeds is None and self.seed is None and self._shared is not None and self._tensorized is not None:
            # The ranks have agreed on these, so one rank's state serves them all.
            self.seeds = [int(seed) for seed in self._tensorized.state_dict(batches=0)["seeds"]]
        return super().roots(sampling)

    def _index_lists(self, sampling: Sampling, start: Position) -> Iterator[Any]:
        if self._was_read and isinstance(self._ids, Iterator):
            raise ValueError("ids is an iterator, which can be read only once. Give a list or a loader.")
        self._was_read = True
        if self._tensorized is not None:
            self._tensorized.move_to(Position(start.epoch, variant=start.variant))
        else:
            for teller in (self._ids, getattr(self._ids, "dataset", None), *samplers_of(sampling.index_sampler)):
                if teller is not None and hasattr(teller, "set_epoch"):
                    teller.set_epoch(start.epoch)
        keys = [derive(seed, start.epoch, -1) for seed in self._seeds_at(sampling, start)]
        batches = map(as_ids, self._ids if self._ids is self._tensorized else privately(self._ids, keys))
        return chain(deque(islice(batches, start.samples), 1) or [_NO_IDS], batches)

    def _batches(self, sampling: Sampling, key: int, position: int, lists: Iterator[Any]) -> Iterator[BatchIndices]:
        return (BatchIndices(key, range(number, number + 1), ids) for number, ids in enumerate(lists, position))


def as_ids(values: Any, what: str = "A batch of ids") -> np.ndarray:
    """A copy, as int64."""
    if isinstance(values, list | tuple) and len(values) == 1 and getattr(values[0], "ndim", 0) == 1:
        values = values[0]  # as a DataLoader over a TensorDataset gives them
    ids = values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)
    if ids.ndim != 1 or (len(ids) and ids.dtype.kind not in "iu"):
        raise TypeError(f"{what} is {ids.dtype} of shape {ids.shape}. Give whole numbers, in one dimension.")
    return ids.astype(np.int64)
