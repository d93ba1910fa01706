"""ReLU, with or without batch norm before it."""

from torch import nn


def activation(channels: int, batch_norm: bool) -> list[nn.Module]:
    """Without the norm, ReLU must not work in place: a shortcut may still need its input."""
    return [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)] if batch_norm else [nn.ReLU()]
