"""The ImageNet recipe: its options, and the optimiser and resolutions that follow from them."""

import math
from dataclasses import dataclass

from torch import nn, optim
from torch.optim.lr_scheduler import LambdaLR

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
RATE_A_SAMPLE = 0.5 / 1024
_RESOLUTION_STEP = 32  # a ResNet's total stride


@dataclass(frozen=True)
class ImageNetRecipe:
    epochs: int
    batch_size: int
    learning_rate: float
    warmup_epochs: float
    momentum: float
    weight_decay: float
    label_smoothing: float
    smallest_crop: float
    resolution: int
    start_resolution: int | None

    def __post_init__(self) -> None:
        for name, least, most in [
            ("epochs", 1, math.inf),
            ("batch_size", 2, math.inf),  # batch norm needs two
            ("learning_rate", 0, math.inf),
            ("warmup_epochs", 0, math.inf),
            ("momentum", 0, 1),
            ("weight_decay", 0, math.inf),
            ("label_smoothing", 0, 1),
            ("smallest_crop", 0.001, 1),
            ("resolution", _RESOLUTION_STEP, math.inf),
            ("start_resolution", _RESOLUTION_STEP, self.resolution),
        ]:
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                allowed = f"{least} or more" if most == math.inf else f"from {least} to {most}"
                raise ValueError(f"{name} is {value!r}. Give a number {allowed}.")

    def resolution_at(self, epoch: int) -> int:
        """For an epoch counted from 0. Progressive resizing grows through the third quarter of training."""
        if self.start_resolution is None:
            return self.resolution
        grown = max((epoch + 1) / self.epochs - 0.5, 0) / 0.25
        if grown >= 1:
            return self.resolution
        steps = int(grown * (self.resolution - self.start_resolution) / _RESOLUTION_STEP)
        return self.start_resolution + steps * _RESOLUTION_STEP

    def optimizer(self, model: nn.Module, epoch_length: int) -> tuple[optim.Optimizer, LambdaLR]:
        """SGD without decay on batch norm, and a rate that rises and then falls to zero, with a step a batch.

        The warm-up takes at most half of a short run.
        """
        norms = {id(p) for layer in model.modules() if isinstance(layer, nn.BatchNorm2d) for p in layer.parameters()}
        groups = [
            {"params": [p for p in model.parameters() if id(p) not in norms], "weight_decay": self.weight_decay},
            {"params": [p for p in model.parameters() if id(p) in norms], "weight_decay": 0.0},
        ]
        optimizer = optim.SGD(groups, self.learning_rate, self.momentum)
        steps, rising = self.epochs * epoch_length, min(self.warmup_epochs, self.epochs / 2) * epoch_length

        def share(step: int) -> float:
            middle = step + 0.5
            return middle / rising if middle < rising else max(steps - middle, 0) / (steps - rising)

        return optimizer, LambdaLR(optimizer, share)
