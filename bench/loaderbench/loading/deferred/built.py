"""Transforms that users' code builds while it reads a sample. On small images their own code is quicker than a plan.

To count how often plans are used again would make a sample depend on those before it. So the transform alone decides.
"""

import math
from collections.abc import Callable
from typing import Any
from weakref import ref

import numpy as np
from PIL import Image

from loaderbench.loading.deferred.call_stack import step_asks_class
from loaderbench.loading.deferred.recording import LOCAL, STARTING, Deferred
from loaderbench.torch_internals import transform_announcers
from loaderbench.transforms.compose import COMPOSITIONS
from loaderbench.transforms.translate import known

_LEAST_READ_PIXELS = 96 * 96  # above it, the kernels repay reading the transform to find its plan
_LEAST_PLANNED_PIXELS = 256 * 256  # and above this, a new plan
_ROUND = 90_000  # a number that was typed, such as 0.229 or 4 / 3, is a whole number of these parts
_built: set[ref[Any]] = set()


def is_quicker_unplanned(transform: Any, image: Any) -> bool:
    """Never if a step in it tests classes with `is`, since only a program looks out for that."""
    if not _built or not _has_identity(transform) or ref(transform) not in _built:
        return False
    pixels = math.prod(_sides(image))
    steps = transform.transforms if type(transform) in COMPOSITIONS else [transform]
    if pixels > _LEAST_PLANNED_PIXELS or any(not known(step) and step_asks_class(step) for step in steps):
        return False
    return pixels <= _LEAST_READ_PIXELS or any(
        known(step) and _looks_drawn(list(vars(step).values())) for step in steps
    )


def _has_identity(transform: Any) -> bool:
    return type(transform).__hash__ is object.__hash__


def _sides(image: Any) -> tuple[int, ...]:
    if isinstance(image, Deferred):
        return image.pending.size
    if isinstance(image, Image.Image):
        return image.size
    return image.shape[:2] if isinstance(image, np.ndarray) else image.shape[-2:]


def _looks_drawn(value: Any) -> bool:
    if isinstance(value, float):
        return 1e-4 < value * _ROUND % 1 < 1 - 1e-4
    return type(value) in (list, tuple) and any(map(_looks_drawn, value))


def _announced(original: Callable[..., Any], transform: Any) -> Any:
    if LOCAL.recording is not None and _has_identity(transform):
        _built.add(ref(transform, _built.discard))
    return original(transform)


for _module, _name in transform_announcers():
    STARTING.add(_module, _name, _announced)
