"""torchvision's ResNets for photos, with an optional blur before they subsample."""

import torch
from torch import Tensor, nn
from torchvision import models

PHOTO_MODELS = {"resnet18": models.resnet18, "resnet50": models.resnet50}


def build_photo_model(name: str, classes: int, blur: bool = True, seed: int = 0) -> nn.Module:
    """The first weights depend on the seed alone, and have torchvision's names with or without the blur."""
    if name not in PHOTO_MODELS:
        raise ValueError(f"model is {name!r}, which is not known. Choose from {', '.join(PHOTO_MODELS)}.")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = PHOTO_MODELS[name](num_classes=classes)
    for layer in list(model.modules()):
        if blur and isinstance(layer, nn.Conv2d) and max(layer.stride) > 1 and layer is not model.conv1:
            binomial = torch.tensor([1.0, 2.0, 1.0]) / 4
            kernel = torch.outer(binomial, binomial).repeat(layer.in_channels, 1, 1, 1)
            layer.register_buffer("blur", kernel, persistent=False)
            layer.register_forward_pre_hook(_blur_input)
    return model


def _blur_input(layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    kernel = layer.get_buffer("blur")
    return nn.functional.conv2d(inputs[0], kernel, padding=1, groups=len(kernel))
