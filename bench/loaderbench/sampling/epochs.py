"""Where a loader stands: its seed, its epoch, and the samples taken from it. This is what a checkpoint holds."""

import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch.utils.data import BatchSampler, DataLoader

from loaderbench.loading.job import Job
from loaderbench.loading.randomness import derive
from loaderbench.sampling import order
from loaderbench.sampling.sampler_state import SamplerState, rank, restore_generators, restore_samplers, sampler_state

STATE_VERSION = 1
_WITNESSES = 8


@dataclass(slots=True)
class Cursor:
    epoch: int
    position: int = 0  # samples handed to the caller; prefetched ones do not count
    batches: int = 0
    last_indices: Any = ()
    rolls_over: bool = False  # if nothing is left of a resumed epoch, the pass runs the next one

    def advance(self, job: Job) -> None:
        self.position += len(job.positions)
        self.batches += 1
        self.last_indices = job.indices


class EpochTracker:
    def __init__(self, seed: int | None) -> None:
        self._seed = seed
        self._seeds: list[int] | None = None
        self._origins: dict[int, SamplerState] = {}  # as each epoch began
        self._next = Cursor(0)
        self._current: Cursor | None = None
        self._look: Cursor | None = None  # among ranks, the latest pass's start: see `_only_looked`

    @property
    def rolls_over(self) -> bool:
        return self._next.rolls_over

    def next_epoch(self, loader: DataLoader[Any]) -> int:
        if self._look and self._only_looked():
            return self._look.epoch
        with suppress(TypeError):  # a sampler need not have a length
            if self._next.rolls_over and self._is_over(loader, self._next):
                return self._next.epoch + 1
        return self._next.epoch

    def set_epoch(self, epoch: int) -> None:
        if self._look and self._look.epoch == epoch:
            self._undo_look()
        self._current = None
        if self._next.epoch == epoch:
            self._next.rolls_over = False
        else:
            self._next = Cursor(epoch)

    def begin(self, loader: DataLoader[Any]) -> tuple[Cursor, Iterator[Job]]:
        """Start the next epoch, or the rest of a resumed one."""
        cursor = self._next
        if cursor.position or cursor is self._look:
            restore_generators(loader, self._origins[cursor.epoch])
        else:
            self._origins[cursor.epoch] = sampler_state(loader)
        batches = self._batches(loader, cursor.epoch, cursor.position)
        passed, expected = witnesses(next(batches)), witnesses(cursor.last_indices)
        if expected and passed[-len(expected) :] != expected[-len(passed) :]:
            raise ValueError(
                "The sampler does not repeat the order of the saved epoch. Resume with the same shuffle, sampler and "
                "generator; a sampler with a random generator of its own must seed it in set_epoch."
            )
        self._current, self._next = cursor, Cursor(cursor.epoch + 1)
        first = list(islice(batches, 1))
        if not first and cursor.rolls_over:
            return EpochTracker.begin(self, loader)
        return cursor, self._jobs(loader, self._key(loader, cursor.epoch), cursor.position, chain(first, batches))

    def end(self, cursor: Cursor) -> None:
        if self._current is cursor:
            self._current = None

    def replay(self, loader: DataLoader[Any], epoch: int, numbers: range | None, redraw: int) -> list[Job]:
        """The jobs of an epoch, or of some of its batches. The samplers are left as they were."""
        now = sampler_state(loader)
        upcoming = epoch == self.next_epoch(loader) and not (self._next.epoch == epoch and self._next.position)
        looked = self._only_looked() or self._next is self._look  # which has moved the generators
        origin = self._origins.get(epoch) if (looked or not upcoming) and any(now.values()) else now
        if origin is None:
            raise ValueError(
                f"The order of epoch {epoch} depends on a generator or sampler that has not been there. "
                "Replay the next epoch or one that has run, or use seed= with shuffle=True."
            )
        key = derive(self._key(loader, epoch), redraw) if redraw else self._key(loader, epoch)

        def read() -> list[Job]:
            restore_samplers(loader, origin)
            jobs = self._jobs(loader, key, 0, islice(self._batches(loader, epoch, 0), 1, None))
            return list(jobs if numbers is None else islice(jobs, numbers.start, numbers.stop, numbers.step))

        try:
            jobs = read()
            if order.is_custom(loader._index_sampler) and _order_of(jobs) != _order_of(read()):
                raise ValueError("The sampler gives a new order on each reading. Seed it in its set_epoch to replay.")
            return jobs
        finally:
            restore_samplers(loader, now)

    def state(self, loader: DataLoader[Any], upcoming: bool = False) -> dict[str, Any]:
        """Where the latest pass stands, or where the `upcoming` one starts."""
        cursor = self._next if upcoming else self._current or self._next
        now = sampler_state(loader)
        return {
            "version": STATE_VERSION,
            "seeds": [str(seed) for seed in self._roots(loader)],
            "epoch": cursor.epoch,
            "position": cursor.position,
            "batches": cursor.batches,
            "rank": rank(loader),
            "last_indices": witnesses(cursor.last_indices),
            "samplers": now,
            "samplers_at_start": self._origins[cursor.epoch] if cursor.position else now,
        }

    def restore(self, loader: DataLoader[Any], state: dict[str, Any]) -> None:
        restore_samplers(loader, state["samplers"])
        self._seeds = [int(seed) for seed in state["seeds"]]
        self._origins = {state["epoch"]: state["samplers_at_start"]}
        last = state["last_indices"] if state["rank"] == rank(loader) else ()
        self._current = None
        self._next = Cursor(state["epoch"], state["position"], state["batches"], last, state["position"] > 0)

    def _only_looked(self) -> bool:
        """Whether the latest pass was `next(iter(loader))`. One rank often does that alone, so it is no epoch."""
        return bool(self._current and self._look and self._current.batches == self._look.batches + 1)

    def _undo_look(self) -> bool:
        if not (self._look and self._only_looked()):
            return False
        self._next, self._current = self._look, None
        return True

    def _is_over(self, loader: DataLoader[Any], cursor: Cursor) -> bool:
        sampler: Any = loader._index_sampler
        if type(sampler) is not BatchSampler:
            return cursor.batches >= len(loader)
        left = len(sampler.sampler) - cursor.position  # type: ignore[arg-type]  # the batch size may have changed
        return not self._makes_a_batch(loader, max(left, 0), sampler)

    def _makes_a_batch(self, loader: DataLoader[Any], count: int, sampler: BatchSampler) -> bool:
        return count >= (sampler.batch_size if sampler.drop_last else 1)

    def _roots(self, loader: DataLoader[Any]) -> list[int]:
        """Stand-ins for torch's, NumPy's and Python's generators. As in DataLoader, they are drawn on first use."""
        if self._seeds is None:
            seed = self._seed
            if seed is None:
                seed = _draw_seed(None if loader.generator is None else loader.generator.clone_state())
            self._seeds = [derive(seed, which) for which in range(3)]
            if self._seed is None and order.is_custom(loader._index_sampler):  # ranks may agree on only one of them
                self._seeds[1:] = int(np.random.randint(2**31)), random.getrandbits(63)
        return self._seeds

    def _key(self, loader: DataLoader[Any], epoch: int) -> int:
        return derive(self._roots(loader)[0], epoch, rank(loader))

    def _batches(self, loader: DataLoader[Any], epoch: int, start: int) -> Iterator[Any]:
        seeds = self._roots(loader)
        if loader.generator is not None and not (loader.persistent_workers and epoch):
            _draw_seed(loader.generator)  # DataLoader takes one number first: with it, the order is DataLoader's own
        return self._read(loader, seeds, epoch, start)

    def _read(self, loader: DataLoader[Any], seeds: list[int], epoch: int, start: int) -> Iterator[Any]:
        return order.batches(loader._index_sampler, loader._auto_collation, seeds, epoch, start)

    def _jobs(self, loader: DataLoader[Any], key: int, position: int, batches: Iterator[Any]) -> Iterator[Job]:
        for indices in batches:
            start, position = position, position + len(indices)
            yield Job(key, range(start, position), indices)


def check_version(state: dict[str, Any], owner: str) -> None:
    if state.get("version") != STATE_VERSION:
        raise ValueError(
            f"This is not a {owner} state of version {STATE_VERSION}. "
            "Pass what state_dict() returned, and upgrade loaderbench if a newer release saved it."
        )


def checked_seed(seed: Any) -> int | None:
    if seed is not None and not isinstance(seed, Integral):
        raise TypeError(f"seed is {seed!r}. Use a whole number, or None to follow torch.manual_seed.")
    return None if seed is None else int(seed)


def _draw_seed(generator: torch.Generator | None) -> int:
    device = "cpu" if generator is None else generator.device
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))


def witnesses(indices: Any) -> list[int]:
    """The last few indices of a batch, by which two readings of a sampler are seen to agree."""
    return [int(index) if isinstance(index, Integral) else -1 for index in indices[-_WITNESSES:]]


def _order_of(jobs: list[Job]) -> list[list[int]]:
    return [witnesses(job.indices) for job in jobs]
