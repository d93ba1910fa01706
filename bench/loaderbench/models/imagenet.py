"""torchvision's ResNets for photos, with an optional blur before they subsample."""

import torch
from torch import Tensor, nn
from torchvision import models

from loaderbench.models import MODELS, build_model

PHOTO_MODELS = {"resnet18": models.resnet18, "resnet50": models.resnet50}


def build_photo_model(name: str, classes: int, blur: bool = True, seed: int = 0, side: int = 224) -> nn.Module:
    """The first weights depend on the seed alone, and have torchvision's names with or without the blur.

    The models for small images can be named too. Of those, LeNet takes only images of `side` pixels.
    """
    if name in MODELS:
        model = build_model(name, (3, side, side), classes, seed)
    elif name in PHOTO_MODELS:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            model = PHOTO_MODELS[name](num_classes=classes)
    else:
        raise ValueError(f"model is {name!r}, which is not known. Choose from {', '.join([*PHOTO_MODELS, *MODELS])}.")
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
