"""Randomness as a pure function of a key and a position."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

_numpy_global: Any = np.random  # its stubs do not export the functions that swap its generator
_MASK = 2**64 - 1
_GOLDEN = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))  # SplitMix64


def derive(*parts: int, start: int = 0) -> int:
    """A 64-bit key. Each part is hashed in turn, so (seed 0, epoch 1) has nothing to do with (seed 1, epoch 0)."""
    key = start
    for part in parts:
        key = (key + (part + 1) * _GOLDEN) & _MASK
        for shift, factor in _ROUNDS:
            key = (key ^ key >> shift) * factor & _MASK
        key ^= key >> 31
    return key


@dataclass(frozen=True)
class Draws:
    """The random numbers of some positions of one epoch. Each user of them has its own stream."""

    key: int
    positions: np.ndarray

    def __len__(self) -> int:
        return len(self.positions)

    def bits(self, stream: int, count: int) -> np.ndarray:
        """`count` rows of uint64, one column a position."""
        first = derive(self.key, stream)
        keys = np.array([(first + _GOLDEN + row * _ROUNDS[0][1]) & _MASK for row in range(count)], np.uint64)
        bits = keys[:, None] + self.positions.astype(np.uint64) * np.uint64(_GOLDEN)
        for shift, factor in _ROUNDS:
            bits ^= bits >> np.uint64(shift)
            bits *= np.uint64(factor)
        bits ^= bits >> np.uint64(31)
        return bits

    def uniform(self, stream: int, count: int) -> np.ndarray:
        """As `bits`, uniform in [0, 1)."""
        return (self.bits(stream, count) >> np.uint64(11)).view(np.int64) * 2.0**-53


def between(bounds: tuple[float, float], uniform: np.ndarray) -> np.ndarray:
    return bounds[0] + (bounds[1] - bounds[0]) * uniform


def below(count: Any, uniform: np.ndarray) -> np.ndarray:
    """Whole numbers from 0 to `count` - 1."""
    return (uniform * count).astype(np.int64)


def seed_globals(seed: int) -> None:
    """Seed the generators that users' code draws from. NumPy's and Python's would repeat each other on one seed."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed >> 32)
    random.seed(seed)


@dataclass
class GlobalStates:
    """The states of torch's, NumPy's and Python's global generators."""

    of_torch: torch.Tensor
    of_numpy: Any
    of_python: Any

    @classmethod
    def current(cls) -> "GlobalStates":
        return cls(torch.default_generator.get_state(), _numpy_global.get_bit_generator(), random.getstate())

    @classmethod
    def seeded(cls, for_torch: int, for_numpy: int, for_python: int) -> "GlobalStates":
        of_torch = torch.Generator().manual_seed(for_torch).get_state()
        return cls(of_torch, np.random.MT19937(for_numpy), random.Random(for_python).getstate())

    def install(self) -> None:
        torch.default_generator.set_state(self.of_torch)
        _numpy_global.set_bit_generator(self.of_numpy)
        random.setstate(self.of_python)


_SPARE = np.random.MT19937(0)


@contextmanager
def borrowed_globals() -> Iterator[None]:
    """Let users' code be seeded here, and hand the caller's generators back as they were."""
    callers = GlobalStates.current()
    _numpy_global.set_bit_generator(_SPARE)  # 300 times quicker than saving and restoring NumPy's state
    try:
        yield
    finally:
        callers.install()
