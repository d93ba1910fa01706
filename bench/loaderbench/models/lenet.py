"""LeNet-5, with ReLU and max pooling."""

from torch import nn

SMALLEST_SIDE = 16


def lenet(shape: tuple[int, int, int], classes: int, batch_norm: bool = False) -> nn.Module:
    channels, height, width = shape
    if min(height, width) < SMALLEST_SIDE:
        raise ValueError(f"LeNet needs at least {SMALLEST_SIDE} pixels a side, not {height} x {width}. Use a ResNet.")

    def convolution(inputs: int, outputs: int) -> list[nn.Module]:
        norm = [nn.BatchNorm2d(outputs)] if batch_norm else []
        return [nn.Conv2d(inputs, outputs, 5), *norm, nn.ReLU(inplace=True), nn.MaxPool2d(2)]

    def dense(inputs: int, outputs: int) -> list[nn.Module]:
        norm = [nn.BatchNorm1d(outputs)] if batch_norm else []
        return [nn.Linear(inputs, outputs), *norm, nn.ReLU(inplace=True)]

    rows, columns = (((side - 4) // 2 - 4) // 2 for side in (height, width))
    return nn.Sequential(
        *convolution(channels, 6),
        *convolution(6, 16),
        nn.Flatten(),
        *dense(16 * rows * columns, 120),
        *dense(120, 84),
        nn.Linear(84, classes),
    )
