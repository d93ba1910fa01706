"""Seeding albumentations, whose transforms draw from generators of their own.

A transform may be held anywhere: in a dataset, a closure or a global, or be built for each sample. So none is searched
for. Its two generator attributes become descriptors, which give the sample's generators while the loader runs users'
code, and the transform's own at any other time.
"""

import random
import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import Any

import numpy as np

Generator = np.random.Generator | random.Random
_MAKERS: dict[str, Callable[[int], Generator]] = {"random_generator": np.random.default_rng, "py_random": random.Random}


@dataclass(slots=True)
class _Sample:
    seed: int
    shared: dict[str, Generator] = field(default_factory=dict)  # by all transforms that have no seed
    replacements: dict[Generator, Generator] = field(default_factory=dict)


SAMPLE: ContextVar[_Sample | None] = ContextVar("sample", default=None)


def seed(value: int) -> None:
    SAMPLE.set(_Sample(value))


def attach() -> bool:
    """Make albumentations follow `seed`. False if the program has not imported it."""
    composition = sys.modules.get("albumentations.core.composition")
    if not hasattr(composition, "BaseCompose"):
        return False
    _attach(composition)
    return True


@cache
def _attach(composition: Any) -> None:
    for kind in (composition.BaseCompose, composition.BasicTransform):
        if hasattr(kind, "set_random_seed"):  # older releases draw from the global generators
            kind.set_random_seed = _following_the_sample(kind.set_random_seed)
            for name in _MAKERS:
                setattr(kind, name, _GeneratorAttribute(name))


def _following_the_sample(set_random_seed: Callable[[Any, int | None], None]) -> Callable[[Any, int | None], None]:
    """A transform that is built for one sample, with no seed, follows the sample's seed and not the system's."""

    @wraps(set_random_seed)
    def wrapper(self: Any, seed: int | None) -> None:
        set_random_seed(self, seed)
        if seed is None and (sample := SAMPLE.get()):
            for name in _MAKERS:
                sample.replacements.pop(vars(self).get(name), None)  # type: ignore[arg-type]

    return wrapper


@dataclass(frozen=True)
class _GeneratorAttribute:
    name: str

    def __get__(self, transform: Any, kind: type | None = None) -> Any:
        if transform is None or self.name not in vars(transform):
            raise AttributeError(self.name)
        own = vars(transform)[self.name]
        sample = SAMPLE.get()
        if sample is None:
            return own
        if own not in sample.replacements:
            sample.replacements[own] = self._replacement(sample, getattr(transform, "seed", None))
        return sample.replacements[own]

    def __set__(self, transform: Any, generator: Generator) -> None:
        vars(transform)[self.name] = generator
        if sample := SAMPLE.get():  # users' code seeds it for this sample itself
            sample.replacements[generator] = generator

    def _replacement(self, sample: _Sample, own_seed: int | None) -> Generator:
        """Transforms that were given one seed keep drawing the same numbers as each other."""
        make = _MAKERS[self.name]
        if own_seed is not None:
            return make((int(own_seed) + 2) << 64 | sample.seed)
        if self.name not in sample.shared:
            sample.shared[self.name] = make(1 << 64 | sample.seed)  # the seed alone would repeat `random`'s numbers
        return sample.shared[self.name]
