"""The transforms that the `transforms` suite times."""

from collections.abc import Callable
from typing import Any

import torch
from torchvision import transforms
from torchvision.transforms import v2

from loaderbench.training.augmentations import build_transform

MEAN, STD = (0.4914, 0.4822, 0.4465), (0.247, 0.2435, 0.2616)


def _then_tensor(step: Any) -> transforms.Compose:
    return transforms.Compose([step, transforms.ToTensor()])


def _after_tensor(step: Any) -> transforms.Compose:
    return transforms.Compose([transforms.ToTensor(), step])


def _crop(**options: Any) -> Callable[[int], Any]:
    return lambda side: _then_tensor(transforms.RandomCrop(side, padding=4, **options))


def _recipe(augmentation: str) -> Callable[[int], Any]:
    return lambda side: build_transform(augmentation, (side, side), MEAN, STD)


# By the images' side. Each gives float32, but for ToImage. The first API is used wherever it has the operation,
# because on small PIL images it is the faster one for the stock loader.
TRANSFORMS: dict[str, Callable[[int], Any]] = {
    "recipe flip-crop": _recipe("flip-crop"),
    "recipe resized-crop": _recipe("resized-crop"),
    "recipe trivial-augment": _recipe("trivial-augment"),
    "ToTensor": lambda side: transforms.ToTensor(),
    "ToImage": lambda side: v2.ToImage(),
    "ToDtype": lambda side: v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]),
    "Normalize": lambda side: _after_tensor(transforms.Normalize(MEAN, STD)),
    "RandomHorizontalFlip": lambda side: _then_tensor(transforms.RandomHorizontalFlip()),
    "RandomVerticalFlip": lambda side: _then_tensor(transforms.RandomVerticalFlip()),
    "RandomCrop constant": _crop(),
    "RandomCrop fill": _crop(fill=(125, 123, 114)),
    "RandomCrop edge": _crop(padding_mode="edge"),
    "RandomCrop reflect": _crop(padding_mode="reflect"),
    "RandomCrop symmetric": _crop(padding_mode="symmetric"),
    "Pad": lambda side: _then_tensor(transforms.Pad(4)),
    "CenterCrop": lambda side: _then_tensor(transforms.CenterCrop(side * 3 // 4)),
    "Resize": lambda side: _then_tensor(transforms.Resize(side * 3 // 4)),
    "RandomResizedCrop": lambda side: _then_tensor(transforms.RandomResizedCrop(side)),
    "RandomErasing": lambda side: _after_tensor(transforms.RandomErasing()),
    "ColorJitter": lambda side: _then_tensor(transforms.ColorJitter(0.4, 0.4, 0.4)),
    "ColorJitter hue": lambda side: _then_tensor(transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)),
    "Grayscale": lambda side: _then_tensor(transforms.Grayscale()),
    "RandomGrayscale": lambda side: _then_tensor(transforms.RandomGrayscale(0.2)),
    "RandomAffine": lambda side: _then_tensor(transforms.RandomAffine(15, (0.1, 0.1), (0.9, 1.1), 5)),
    "RandomRotation": lambda side: _then_tensor(transforms.RandomRotation(15)),
    "RandomApply": lambda side: _then_tensor(transforms.RandomApply([transforms.ColorJitter(0.4)], p=0.8)),
    "TrivialAugmentWide": lambda side: _then_tensor(transforms.TrivialAugmentWide()),
    "RandAugment": lambda side: _then_tensor(transforms.RandAugment()),
    "MixUp": lambda side: transforms.ToTensor(),
    "CutMix": lambda side: transforms.ToTensor(),
}

# What runs on the whole batch afterwards, by the number of classes.
BATCH_TRANSFORMS: dict[str, Callable[[int], Any]] = {
    "MixUp": lambda classes: v2.MixUp(num_classes=classes),
    "CutMix": lambda classes: v2.CutMix(num_classes=classes),
}
