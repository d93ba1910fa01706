"""DenseNet-BC for small images (Huang et al., 2017)."""

import torch
from torch import Tensor, nn

from loaderbench.models.building import activation, require_side

BLOCKS = 3
SMALLEST_SIDE = 4


class DenseLayer(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, super().forward(features)], dim=1)


def densenet(shape: tuple[int, int, int], classes: int, growth: int, layers: int, batch_norm: bool = True) -> nn.Module:
    """Three blocks of `layers` bottleneck layers. Between blocks, the channels and the image are halved."""
    require_side("DenseNet", shape, SMALLEST_SIDE)

    def unit(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
        return [*activation(inputs, batch_norm), nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)]

    features = 2 * growth
    parts: list[nn.Module] = [nn.Conv2d(shape[0], features, 3, padding=1, bias=False)]
    for block in range(BLOCKS):
        if block:
            parts += [*unit(features, features // 2, 1), nn.AvgPool2d(2)]
            features //= 2
        for _ in range(layers):
            parts.append(DenseLayer(*unit(features, 4 * growth, 1), *unit(4 * growth, growth, 3)))
            features += growth
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(features, classes)]
    return nn.Sequential(*parts, *activation(features, batch_norm), *head)
