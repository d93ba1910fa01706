"""The ResNet-9 of FFCV's CIFAR-10 example."""

from torch import Tensor, nn

from loaderbench.models.building import require_side

LOGIT_SCALE = 0.2
SMALLEST_SIDE = 11


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class ScaleLogits(nn.Module):
    def forward(self, logits: Tensor) -> Tensor:
        return logits * LOGIT_SCALE


def _unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, padding: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def resnet9(shape: tuple[int, int, int], classes: int) -> nn.Module:
    require_side("resnet9", shape, SMALLEST_SIDE)
    return nn.Sequential(
        _unit(shape[0], 64),
        _unit(64, 128, kernel=5, stride=2, padding=2),
        Residual(_unit(128, 128), _unit(128, 128)),
        _unit(128, 256),
        nn.MaxPool2d(2),
        Residual(_unit(256, 256), _unit(256, 256)),
        _unit(256, 128, padding=0),
        nn.AdaptiveMaxPool2d(1),
        nn.Flatten(),
        nn.Linear(128, classes, bias=False),
        ScaleLogits(),
    )
