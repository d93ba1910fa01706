"""Pre-activation ResNets for small images (He et al., 2016), in the form that Defazio and Bottou trained."""

from collections.abc import Sequence

from torch import Tensor, nn

from loaderbench.models.building import activation


class PreActivationBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, batch_norm: bool) -> None:
        super().__init__()
        self.activate = nn.Sequential(*activation(inputs, batch_norm))
        self.residual = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
            *activation(outputs, batch_norm),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        )
        reshapes = stride != 1 or inputs != outputs
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if reshapes else None

    def forward(self, features: Tensor) -> Tensor:
        active = self.activate(features)
        return self.residual(active) + (features if self.shortcut is None else self.shortcut(active))


def resnet(
    shape: tuple[int, int, int], classes: int, widths: Sequence[int], blocks: int, batch_norm: bool = True
) -> nn.Module:
    """One stage of `blocks` blocks for each width. Every stage but the first halves the image."""
    inputs = widths[0]
    layers = [nn.Conv2d(shape[0], inputs, 3, padding=1, bias=False), *activation(inputs, batch_norm)]
    for stage, width in enumerate(widths):
        for block in range(blocks):
            layers.append(PreActivationBlock(inputs, width, 2 if stage and not block else 1, batch_norm))
            inputs = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes))
