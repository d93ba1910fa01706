"""A graph loader's progress through batches of ids that something else has made. A position counts batches."""

from collections import deque
from collections.abc import Iterable, Iterator, Sized
from dataclasses import replace
from itertools import chain, islice
from typing import Any, cast

import numpy as np
import torch
from torch.utils.data import DataLoader

from loaderbench.loading.job import Job
from loaderbench.loading.randomness import borrowed_globals, derive
from loaderbench.process_group import place
from loaderbench.sampling.distributed.epochs import DistributedEpochTracker
from loaderbench.sampling.epochs import Cursor, EpochTracker, check_version, checked_seed
from loaderbench.sampling.ids.dataset import TensorizedIds
from loaderbench.sampling.order import privately, samplers_of

_NO_IDS = np.empty(0, np.int64)


class Schedule(EpochTracker):
    """Each epoch, the ids are told its number and get global generators of their own, so that it can be read again."""

    def __init__(self, ids: Iterable[Any], seed: int | None) -> None:
        super().__init__(checked_seed(seed))
        if isinstance(ids, torch.Tensor | np.ndarray) and ids.ndim < 2:
            raise TypeError("ids must give batches of ids. Pass the ids themselves as input_nodes.")
        self._ids, self._was_read = ids, False
        inner = ids.dataset if isinstance(ids, DataLoader) else ids
        self._tensorized = inner if isinstance(inner, TensorizedIds) else None
        self._stock = ids if isinstance(ids, DataLoader) and self._tensorized is None else None
        self._shared = self._tensorized is not None and isinstance(self._tensorized._epochs, DistributedEpochTracker)
        self._blank: Any = DataLoader(cast(Any, ()))
        self._identity: list[Any] | None = None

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
        """The epoch that the next pass runs."""
        return self.next_epoch(self._blank)

    def start(self, identity: list[Any]) -> tuple[Cursor, Iterator[Job]]:
        again = self._undo_look()
        resumes = self._next.position and self.epoch == self._next.epoch
        if resumes and identity != self._identity:
            raise ValueError(
                "The state was saved inside an epoch, with another graph or other settings. "
                "Build the same loader, or start a new epoch with set_epoch instead."
            )
        self._identity = identity
        cursor, jobs = self.begin(self._samplers())
        self._look = replace(cursor) if self._shared and not again and len(self) > cursor.batches + 1 else None
        return cursor, jobs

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

    def _is_over(self, loader: DataLoader[Any], cursor: Cursor) -> bool:
        return cursor.batches >= len(self)

    def _samplers(self) -> DataLoader[Any]:
        """What `EpochTracker` searches for generators and a rank."""
        if self._stock is None:
            self._blank.sampler.rank = place()[0]
            return self._blank
        if self._stock.persistent_workers and self._stock._iterator is None:
            with borrowed_globals():
                iter(self._stock)  # the first pass of such a loader draws one number more than the later ones
        return self._stock

    def _roots(self, loader: DataLoader[Any]) -> list[int]:
        if self._seeds is None and self._seed is None and self._shared and self._tensorized is not None:
            # The ranks have agreed on these, so one rank's state serves them all.
            self._seeds = [int(seed) for seed in self._tensorized.state_dict(batches=0)["seeds"]]
        return super()._roots(loader)

    def _batches(self, loader: DataLoader[Any], epoch: int, start: int) -> Iterator[Any]:
        if self._was_read and isinstance(self._ids, Iterator):
            raise ValueError("ids is an iterator, which can be read only once. Give a list or a loader.")
        self._was_read = True
        if self._tensorized is not None:
            self._tensorized.set_epoch(epoch + 1)  # or it would go on from the place in a state that it was given
            self._tensorized.set_epoch(epoch)
        else:
            for teller in (self._ids, getattr(self._ids, "dataset", None), *samplers_of(loader._index_sampler)):
                if teller is not None and hasattr(teller, "set_epoch"):
                    teller.set_epoch(epoch)
        keys = [derive(seed, epoch, -1) for seed in self._roots(loader)]
        batches = map(as_ids, self._ids if self._ids is self._tensorized else privately(self._ids, keys))
        return chain(deque(islice(batches, start), 1) or [_NO_IDS], batches)

    def _jobs(self, loader: DataLoader[Any], key: int, position: int, batches: Iterator[Any]) -> Iterator[Job]:
        return (Job(key, range(number, number + 1), ids) for number, ids in enumerate(batches, position))


def as_ids(values: Any, what: str = "A batch of ids") -> np.ndarray:
    """A copy, as int64."""
    if isinstance(values, list | tuple) and len(values) == 1 and getattr(values[0], "ndim", 0) == 1:
        values = values[0]  # as a DataLoader over a TensorDataset gives them
    ids = values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)
    if ids.ndim != 1 or (len(ids) and ids.dtype.kind not in "iu"):
        raise TypeError(f"{what} is {ids.dtype} of shape {ids.shape}. Give whole numbers, in one dimension.")
    return ids.astype(np.int64)
