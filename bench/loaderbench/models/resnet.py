"""Pre-activation ResNets for small images (He et al., 2016), in the form that Defazio and Bottou trained."""

from collections.abc import Sequence

from torch import Tensor, nn


class PreActivationBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True))
        self.residual = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        )
        reshapes = stride != 1 or inputs != outputs
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if reshapes else None

    def forward(self, features: Tensor) -> Tensor:
        active = self.activate(features)
        return self.residual(active) + (features if self.shortcut is None else self.shortcut(active))


def resnet(shape: tuple[int, int, int], classes: int, widths: Sequence[int], blocks: int) -> nn.Module:
    """One stage of `blocks` blocks for each width. Every stage but the first halves the image."""
    inputs = widths[0]
    layers = [nn.Conv2d(shape[0], inputs, 3, padding=1, bias=False), nn.BatchNorm2d(inputs), nn.ReLU(inplace=True)]
    for stage, width in enumerate(widths):
        for block in range(blocks):
            layers.append(PreActivationBlock(inputs, width, stride=2 if stage and not block else 1))
            inputs = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes))
