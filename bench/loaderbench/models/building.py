"""What the models' builders share."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn


def activation(channels: int, batch_norm: bool) -> list[nn.Module]:
    """Without the norm, ReLU must not work in place: a shortcut may still need its input."""
    return [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)] if batch_norm else [nn.ReLU()]


def seeded(seed: int, build: Callable[..., nn.Module], *arguments: Any, **options: Any) -> nn.Module:
    """A model whose first weights depend on the seed alone, so that every loader starts from the same ones."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build(*arguments, **options)


def require_known(parameter: str, name: str, *tables: Mapping[str, object]) -> None:
    if name not in (known := [each for table in tables for each in table]):
        raise ValueError(f"{parameter} is {name!r}, which is not known. Choose from {', '.join(known)}.")


def require_side(model: str, shape: tuple[int, int, int], least: int) -> None:
    _, height, width = shape
    if min(height, width) < least:
        raise ValueError(f"{model} needs at least {least} pixels a side, not {height} x {width}. Use resnet-small.")
