"""LeNet-5, with ReLU and max pooling."""

from torch import nn

from loaderbench.models.building import require_side

SMALLEST_SIDE = 16


def lenet(shape: tuple[int, int, int], classes: int, batch_norm: bool = False) -> nn.Module:
    require_side("LeNet", shape, SMALLEST_SIDE)

    def convolution(inputs: int, outputs: int) -> list[nn.Module]:
        norm = [nn.BatchNorm2d(outputs)] if batch_norm else []
        return [nn.Conv2d(inputs, outputs, 5), *norm, nn.ReLU(inplace=True), nn.MaxPool2d(2)]

    def dense(inputs: int, outputs: int) -> list[nn.Module]:
        norm = [nn.BatchNorm1d(outputs)] if batch_norm else []
        return [nn.Linear(inputs, outputs), *norm, nn.ReLU(inplace=True)]

    rows, columns = (((side - 4) // 2 - 4) // 2 for side in shape[1:])
    return nn.Sequential(
        *convolution(shape[0], 6),
        *convolution(6, 16),
        nn.Flatten(),
        *dense(16 * rows * columns, 120),
        *dense(120, 84),
        nn.Linear(84, classes),
    )
