"""Named torchvision transforms for small images."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torchvision import transforms

# torchvision's first API is used throughout: on small PIL images it is the faster one for the stock loader.
Size = tuple[int, int]


def _shift(size: Size) -> Any:
    return transforms.RandomCrop(size, padding=4 if min(size) >= 32 else 2)


AUGMENTATIONS: dict[str, Callable[[Size], list[Any]]] = {
    "none": lambda size: [],
    "crop": lambda size: [_shift(size)],
    "flip-crop": lambda size: [transforms.RandomHorizontalFlip(), _shift(size)],
    "flip-crop-erase": lambda size: [transforms.RandomHorizontalFlip(), _shift(size), transforms.RandomErasing()],
    "resized-crop": lambda size: [transforms.RandomResizedCrop(size, (0.3, 1.0)), transforms.RandomHorizontalFlip()],
    "trivial-augment": lambda size: [
        transforms.RandomHorizontalFlip(),
        _shift(size),
        transforms.TrivialAugmentWide(),
        transforms.RandomErasing(p=0.1),
    ],
}


def build_transform(augmentation: str, size: Size, mean: Sequence[float], std: Sequence[float]) -> transforms.Compose:
    """The named augmentation, normalised to float32. Erasing comes after the normalisation, as is usual."""
    if augmentation not in AUGMENTATIONS:
        raise ValueError(f"augmentation is {augmentation!r}. Choose from {', '.join(AUGMENTATIONS)}.")
    steps = AUGMENTATIONS[augmentation](size)
    last = [step for step in steps if isinstance(step, transforms.RandomErasing)]
    first = [step for step in steps if step not in last]
    return transforms.Compose([*first, transforms.ToTensor(), transforms.Normalize(mean, std), *last])


def spread_indices(length: int, count: int) -> list[int]:
    """A fixed random sample of at most `count` indices. Data is often sorted by class, so the first would not do."""
    return sorted(np.random.default_rng(0).choice(length, min(count, length), replace=False).tolist())


def describe_images(dataset: Any) -> tuple[tuple[int, int, int], list[float], list[float]]:
    """The channels, height and width of a data set's PIL images, and each channel's mean and deviation from 0 to 1."""
    images = [np.atleast_3d(dataset[index][0]) for index in spread_indices(len(dataset), 1000)]
    if len({image.shape for image in images}) > 1:
        raise ValueError("data has images of different sizes. Use the notebook imagenet_224 for photos.")
    height, width, channels = images[0].shape
    means, squares = (np.mean([np.mean((image / 255) ** power, (0, 1)) for image in images], 0) for power in (1, 2))
    deviations = np.sqrt(np.maximum(squares - means**2, 0)).round(4)
    return (channels, height, width), means.round(4).tolist(), np.where(deviations, deviations, 1.0).tolist()
