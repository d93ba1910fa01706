"""The one unwrapping of Compose, v1 or v2, and of nn.Sequential."""

import copy
from collections.abc import Callable
from typing import Any

from torch import nn
from torchvision import transforms as v1
from torchvision.transforms import v2

from loaderbench.transforms.library_code import untouched

COMPOSITIONS = (v1.Compose, v2.Compose, nn.Sequential)


def parts(transform: Any) -> list[Any] | None:
    """What a composition calls in turn. None for all else, and for a subclass or one with hooks, which may do more."""
    if type(transform) not in COMPOSITIONS or not untouched(transform):
        return None
    held = transform if type(transform) is nn.Sequential else transform.transforms
    return list(held) if isinstance(held, list | tuple | nn.Sequential | nn.ModuleList) else None


def flatten(transform: Any) -> list[Any]:
    """The transforms that run in turn, without the compositions that hold them."""
    if (held := parts(transform)) is None:
        return [] if transform is None else [transform]
    return [leaf for part in held for leaf in ([None] if part is None else flatten(part))]


def map_steps(transform: Any, change: Callable[[Any], Any]) -> Any:
    """A copy with `change(step)` in place of each step. A Sequential, which holds only modules, becomes a Compose."""
    if (held := parts(transform)) is None:
        return change(transform)
    twin = v1.Compose([]) if type(transform) is nn.Sequential else copy.copy(transform)
    vars(twin)["transforms"] = [map_steps(part, change) for part in held]
    return twin
