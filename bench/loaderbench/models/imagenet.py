"""torchvision's ResNets for photos, with an optional blur before they subsample."""

import torch
from torch import Tensor, nn
from torchvision import models

from loaderbench.models import MODELS, build_model
from loaderbench.models.building import require_known, seeded

PHOTO_MODELS = {"resnet18": models.resnet18, "resnet50": models.resnet50}


def build_photo_model(name: str, classes: int, blur: bool = True, seed: int = 0, side: int = 224) -> nn.Module:
    """A ResNet whose weights have torchvision's names, with or without the blur.

    Args:
        name: "resnet18", "resnet50", or a model for small images.
        classes: The number of outputs.
        blur: Whether to blur before each strided convolution but the first.
        seed: It alone decides the first weights.
        side: Of the images, for LeNet, which takes only one size.

    Example:
        ```python
        model = build_photo_model("resnet18", classes=10)
        ```
    """
    require_known("model", name, PHOTO_MODELS, MODELS)
    if name in MODELS:
        model = build_model(name, (3, side, side), classes, seed)
    else:
        model = seeded(seed, PHOTO_MODELS[name], num_classes=classes)
    _stem, *convolutions = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
    for layer in convolutions:
        if blur and max(layer.stride) > 1:
            binomial = torch.tensor([1.0, 2.0, 1.0]) / 4
            kernel = torch.outer(binomial, binomial).repeat(layer.in_channels, 1, 1, 1)
            layer.register_buffer("blur", kernel, persistent=False)
            layer.register_forward_pre_hook(_blur_input)
    return model


def _blur_input(layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    kernel = layer.get_buffer("blur")
    return nn.functional.conv2d(inputs[0], kernel, padding=1, groups=len(kernel))
