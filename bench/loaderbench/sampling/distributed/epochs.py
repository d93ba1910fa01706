"""Where a distributed loader stands. That is the same on every rank, and the same as on one."""

import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import torch
from torch.utils.data import BatchSampler, DataLoader

from loaderbench.loading.job import Job
from loaderbench.process_group import collectives_run
from loaderbench.sampling import order
from loaderbench.sampling.distributed.rendezvous import Rendezvous
from loaderbench.sampling.distributed.sharder import Sharder, is_fixed, sharder
from loaderbench.sampling.distributed.shards import shards
from loaderbench.sampling.distributed.split import Split
from loaderbench.sampling.epochs import Cursor, EpochTracker, witnesses
from loaderbench.sampling.sampler_state import restore_generators, sampler_state


class DistributedEpochTracker(EpochTracker):
    """`facts` must be equal on all ranks, and `content` should be. `mixes` says if batches go to MixUp or CutMix."""

    def __init__(
        self,
        seed: int | None,
        facts: dict[str, Any],
        content: Callable[[Any], str] | None = None,
        mixes: Callable[[Any], bool] | None = None,
    ) -> None:
        super().__init__(seed)
        self.rendezvous, self.dropped = Rendezvous(), 0
        self._facts, self._content, self._mixes = facts, content, mixes
        self._restored = False
        self._ended: Cursor | None = None
        self._ended_at = 0  # by the count of collectives
        self._opening: str | None = None  # of the latest pass

    def meet(self, loader: DataLoader[Any], needed: bool = True) -> None:
        """Take rank 0's seeds and generators, once it is seen that all ranks have the same loader."""
        seeds = self._roots(loader)

        def notes() -> dict[str, Any]:
            generators = sampler_state(loader)["generators"] if self.rendezvous.place[0] == 0 else []
            states = [state.numpy().tobytes().hex() for state in generators]
            return {"seeds": seeds, "generators": states, "content": self._content and self._content(loader.dataset)}

        heard = self.rendezvous.hold({**_facts(loader), **self._facts}, notes, needed)
        if heard and not self._restored:
            self._seeds = heard[0]["seeds"]
            states = [torch.frombuffer(bytearray.fromhex(text), dtype=torch.uint8) for text in heard[0]["generators"]]
            restore_generators(loader, {"generators": states})
        if others := [rank for rank, note in enumerate(heard) if note["content"] != heard[0]["content"]]:
            warnings.warn(
                f"The data sets of ranks 0 and {others[0]} hold different samples, and each rank reads only its part "
                "of its own. Give every rank the whole data set, or leave distributed=True out.",
                stacklevel=2,
            )

    def sharder(self, loader: DataLoader[Any]) -> Sharder:
        sampler = loader._index_sampler
        return sharder(sampler, loader._auto_collation, Split(*self.rendezvous.place, is_fixed(sampler)))

    def begin(self, loader: DataLoader[Any]) -> tuple[Cursor, Iterator[Job]]:
        self.meet(loader)
        latest, again = self._current or self._ended, self._undo_look()
        if latest is not None and not again:
            self._compare_steps(loader, latest)
        unaided = self.rendezvous.alone("passes") and self._ended is not None and self._ended_at < collectives_run()
        self.dropped, self._current, self._ended = 0, None, None
        cursor, jobs = super().begin(loader)
        first = list(islice(jobs, 2))
        self._look = replace(cursor) if len(first) == 2 and not again else None
        self._opening = _opening(first[0]) if first else None
        if self._opening and self.rendezvous.disputed(f"{first[0].key}/{cursor.position}", self._opening):
            raise ValueError(
                f"The sampler gives the ranks different orders in epoch {cursor.epoch}, so their parts would overlap. "
                "Give it the same arguments on each rank, seed a generator of its own in set_epoch, and draw from "
                "`generator` nowhere else. If it shards by itself, leave distributed=True out."
            )
        if unaided and len(first) == 2:
            warnings.warn(
                f"Only rank {self.rendezvous.place[0]} has read this loader, and it gets only its own part of the "
                "samples. Read it on every rank, or build it without distributed=True to give one rank all of them.",
                stacklevel=2,
            )
        return cursor, chain(first, jobs)

    def watch(self, cursor: Cursor) -> Callable[[], None]:
        """What a pass calls between its batches.

        A rank cannot know that another has made a pass alone. But passes that span one collective, such as an exchange
        of gradients, run side by side, and so must have one order.
        """
        opening, began = self._opening if cursor is self._current else None, collectives_run()

        def check() -> None:
            nonlocal opening
            if opening is None or (now := collectives_run()) == began:
                return
            own, opening = opening, None
            on_time = threading.current_thread() is threading.main_thread()  # another may run epochs ahead of the steps
            if on_time and self.rendezvous.disputed(f"beside/{now}", own):
                raise ValueError(
                    f"Rank {self.rendezvous.place[0]} is in epoch {cursor.epoch}, and another rank is in another "
                    "epoch or order, so their parts would overlap. If one rank reads the loader alone, call "
                    "set_epoch(epoch) on every rank before each pass, or read replay() there. Load a checkpoint on "
                    "every rank."
                )

        return check

    def end(self, cursor: Cursor) -> None:
        if self._current is cursor:
            self._ended, self._ended_at = cursor, collectives_run()
        super().end(cursor)

    def set_epoch(self, epoch: int) -> None:
        self._ended = None
        super().set_epoch(epoch)

    def replay(self, loader: DataLoader[Any], epoch: int, numbers: range | None, redraw: int) -> list[Job]:
        self.meet(loader)
        return super().replay(loader, epoch, numbers, redraw)

    def state(self, loader: DataLoader[Any], upcoming: bool = False) -> dict[str, Any]:
        self.meet(loader)
        return super().state(loader, upcoming)

    def restore(self, loader: DataLoader[Any], state: dict[str, Any]) -> None:
        super().restore(loader, state)
        self._restored, self._ended = True, None

    def _compare_steps(self, loader: DataLoader[Any], latest: Cursor) -> None:
        if not is_fixed(loader._index_sampler) and self.rendezvous.disputed(
            f"left/{latest.epoch}", str(latest.batches)
        ):
            warnings.warn(
                "The ranks took different numbers of batches from one epoch. If one made a pass alone, it is an epoch "
                "ahead and their parts overlap. Call set_epoch(epoch) on every rank before each pass.",
                stacklevel=2,
            )

    def _makes_a_batch(self, loader: DataLoader[Any], count: int, sampler: BatchSampler) -> bool:
        plan = self.sharder(loader).split.plan(count, sampler.batch_size, sampler.drop_last)
        return bool(plan.whole or plan.tail)

    def _read(self, loader: DataLoader[Any], seeds: list[int], epoch: int, start: int) -> Iterator[Any]:
        batched = loader._auto_collation
        return self.sharder(loader).steps(lambda one: order.batches(one, batched, seeds, epoch, start), self._drop)

    def _jobs(self, loader: DataLoader[Any], key: int, position: int, batches: Iterator[Any]) -> Iterator[Job]:
        return shards(key, position, batches, self._mixes is not None and self._mixes(loader))

    def _drop(self, count: int) -> None:
        if count:
            self.dropped = count
            warnings.warn(
                f"Each epoch drops its last {count} samples: they are too few to give all {self.rendezvous.place[1]} "
                "ranks another step. drop_last=True says that this is meant; shuffle=False keeps them, to evaluate.",
                stacklevel=2,
            )


def _facts(loader: DataLoader[Any]) -> dict[str, Any]:
    facts: dict[str, Any] = {"the data set's length": _length(loader.dataset)}
    sampler = loader._index_sampler
    facts["shuffle"] = not is_fixed(sampler)
    if type(sampler) is BatchSampler:
        facts |= {"batch_size": sampler.batch_size, "drop_last": sampler.drop_last}
        facts["the sampler's length"] = _length(sampler.sampler)
    return facts


def _length(value: Any) -> int | None:
    return len(value) if hasattr(value, "__len__") else None


def _opening(shard: Any) -> str:
    return str(witnesses(shard.step.indices))
