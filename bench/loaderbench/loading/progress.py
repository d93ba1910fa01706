"""Where a loader stands: its seed, its epoch, and the samples taken from it. This is what a checkpoint holds."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from loaderbench.loading import order
from loaderbench.loading.job import Job
from loaderbench.loading.randomness import derive

STATE_VERSION = 1
_WITNESSES = 8


@dataclass(slots=True)
class Cursor:
    epoch: int
    position: int = 0  # samples handed to the caller; prefetched ones do not count
    last_indices: Any = ()
    generators: list[torch.Tensor] | None = None  # as they were when the epoch began
    rolls_over: bool = False  # if nothing is left of a resumed epoch, the pass runs the next one


class Progress:
    def __init__(self, seed: int | None) -> None:
        self._seed = seed
        self._seeds: list[int] | None = None
        self.next = Cursor(0)
        self.current: Cursor | None = None

    def seeds(self, loader: DataLoader[Any]) -> list[int]:
        """Stand-ins for torch's, NumPy's and Python's generators. As in DataLoader, nothing is drawn until first use."""
        if self._seeds is None:
            seed = self._seed
            if seed is None:
                source = None if loader.generator is None else loader.generator.clone_state()
                seed = _draw_seed(source)
            self._seeds = [derive(seed, which) for which in range(3)]
            if self._seed is None and order.is_custom(loader._index_sampler):  # ranks may agree on only one of them
                self._seeds[1:] = int(np.random.randint(2**31)), random.getrandbits(63)
        return self._seeds

    def set_epoch(self, epoch: int) -> None:
        self.current = None
        if self.next.epoch == epoch:
            self.next.rolls_over = False
        else:
            self.next = Cursor(epoch)

    def begin(self, loader: DataLoader[Any]) -> tuple[Cursor, Iterator[Job]]:
        """Start the next epoch, or the rest of a resumed one."""
        cursor, seeds = self.next, self.seeds(loader)
        if cursor.generators is None:
            cursor.generators = _generator_states(loader)
        else:
            _restore_generators(loader, cursor.generators)
        if loader.generator is not None and not (loader.persistent_workers and cursor.epoch):
            _draw_seed(loader.generator)  # DataLoader takes one number first: with it, the order is DataLoader's own
        batches = order.batches(loader._index_sampler, loader._auto_collation, seeds, cursor.epoch, cursor.position)
        passed, expected = _witnesses(next(batches)), list(cursor.last_indices)
        if expected and passed[-len(expected) :] != expected[-len(passed) :]:
            raise ValueError(
                "The sampler does not repeat the order of the saved epoch. Resume with the same shuffle, sampler and "
                "generator; a sampler with a random generator of its own must seed it in set_epoch."
            )
        self.current, self.next = cursor, Cursor(cursor.epoch + 1)
        first = next(batches, None)
        if first is None and cursor.rolls_over:
            return self.begin(loader)
        return cursor, _jobs(derive(seeds[0], cursor.epoch, _rank(loader)), cursor.position, first, batches)

    def end(self, cursor: Cursor) -> None:
        if self.current is cursor:
            self.current = None

    def state(self, loader: DataLoader[Any]) -> dict[str, Any]:
        cursor = self.current or self.next
        return {
            "version": STATE_VERSION,
            "seeds": [str(seed) for seed in self.seeds(loader)],
            "epoch": cursor.epoch,
            "position": cursor.position,
            "rank": _rank(loader),
            "last_indices": _witnesses(cursor.last_indices),
            "generators": _generator_states(loader),
            "generators_at_start": cursor.generators,
            "sampler_epochs": [int(sampler.epoch) for sampler in _counting_samplers(loader)],
        }

    def restore(self, loader: DataLoader[Any], state: dict[str, Any]) -> None:
        _restore_generators(loader, state["generators"])
        for sampler, epoch in zip(_counting_samplers(loader), state["sampler_epochs"], strict=False):
            sampler.set_epoch(epoch)
        self._seeds = [int(seed) for seed in state["seeds"]]
        witnesses = state["last_indices"] if state["rank"] == _rank(loader) else ()
        self.current = None
        self.next = Cursor(
            state["epoch"], state["position"], witnesses, state["generators_at_start"], state["position"] > 0
        )


def _jobs(key: int, position: int, indices: Any, batches: Iterator[Any]) -> Iterator[Job]:
    while indices is not None:
        yield Job(key, range(position, position + len(indices)), indices)
        position += len(indices)
        indices = next(batches, None)


def _draw_seed(generator: torch.Generator | None) -> int:
    device = "cpu" if generator is None else generator.device
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))


def _witnesses(indices: Any) -> list[int]:
    """The last few indices taken, by which a resumed epoch is seen to have the same order."""
    return [int(index) if isinstance(index, Integral) else -1 for index in indices[-_WITNESSES:]]


def _rank(loader: DataLoader[Any]) -> int:
    """A sharding sampler's rank, which gives each shard augmentations of its own."""
    ranks = (getattr(sampler, "rank", None) for sampler in order.samplers_of(loader._index_sampler))
    return next((rank for rank in ranks if isinstance(rank, int)), 0)


def _counting_samplers(loader: DataLoader[Any]) -> list[Any]:
    samplers = order.samplers_of(loader._index_sampler)
    return [one for one in samplers if hasattr(one, "set_epoch") and isinstance(getattr(one, "epoch", None), Integral)]


def _generators(loader: DataLoader[Any]) -> list[torch.Generator]:
    held = [
        value for one in order.samplers_of(loader._index_sampler) for value in getattr(one, "__dict__", {}).values()
    ]
    return [value for value in (loader.generator, *held) if isinstance(value, torch.Generator)]


def _generator_states(loader: DataLoader[Any]) -> list[torch.Tensor]:
    return [generator.get_state() for generator in _generators(loader)]


def _restore_generators(loader: DataLoader[Any], states: list[torch.Tensor]) -> None:
    generators = _generators(loader)
    if len(generators) != len(states):
        raise ValueError("The state was saved by a loader with another generator or sampler. Build this one alike.")
    for generator, state in zip(generators, states, strict=True):
        generator.set_state(state.cpu())
