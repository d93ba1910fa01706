"""Named torchvision transforms for small images."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torchvision import transforms

from loaderbench.data.spread import spread_indices

# torchvision's first API is used throughout: on small PIL images it is the faster one for the stock loader.
Size = tuple[int, int]


def _shift(size: Size) -> Any:
    return transforms.RandomCrop(size, padding=4 if min(size) >= 32 else 2)


def _shift_and_cut(size: Size, mean: Sequence[float]) -> list[Any]:
    """FFCV's CIFAR-10 recipe: a shift of up to 2 pixels and a hole of 4 x 4, both filled with the mean colour."""
    fill, hole = tuple(round(255 * value) for value in mean), min(16 / (size[0] * size[1]), 1)
    return [
        transforms.RandomCrop(size, padding=2, fill=fill if len(fill) > 1 else fill[0]),
        transforms.RandomErasing(p=1, scale=(hole, hole), ratio=(1, 1)),
    ]


AUGMENTATIONS: dict[str, Callable[[Size, Sequence[float]], list[Any]]] = {
    "none": lambda size, _: [],
    "crop": lambda size, _: [_shift(size)],
    "flip-crop": lambda size, _: [transforms.RandomHorizontalFlip(), _shift(size)],
    "flip-crop-erase": lambda size, _: [transforms.RandomHorizontalFlip(), _shift(size), transforms.RandomErasing()],
    "resized-crop": lambda size, _: [transforms.RandomResizedCrop(size, (0.3, 1.0)), transforms.RandomHorizontalFlip()],
    "trivial-augment": lambda size, _: [
        transforms.RandomHorizontalFlip(),
        _shift(size),
        transforms.TrivialAugmentWide(),
        transforms.RandomErasing(p=0.1),
    ],
    "flip-shift-cutout": lambda size, mean: [transforms.RandomHorizontalFlip(), *_shift_and_cut(size, mean)],
}


def build_transform(augmentation: str, size: Size, mean: Sequence[float], std: Sequence[float]) -> transforms.Compose:
    """The named augmentation, normalised to float32. Erasing comes after the normalisation, as is usual."""
    if augmentation not in AUGMENTATIONS:
        raise ValueError(f"augmentation is {augmentation!r}. Choose from {', '.join(AUGMENTATIONS)}.")
    steps = AUGMENTATIONS[augmentation](size, mean)
    last = [step for step in steps if isinstance(step, transforms.RandomErasing)]
    first = [step for step in steps if step not in last]
    return transforms.Compose([*first, transforms.ToTensor(), transforms.Normalize(mean, std), *last])


def describe_images(dataset: Any) -> tuple[tuple[int, int, int], list[float], list[float]]:
    """The channels, height and width of a dataset's PIL images, and each channel's mean and deviation from 0 to 1."""
    images = [np.atleast_3d(dataset[index][0]) for index in spread_indices(len(dataset), 1000)]
    if len({image.shape for image in images}) > 1:
        raise ValueError("data has images of different sizes. Use the notebook imagenet_224 for photos.")
    height, width, channels = images[0].shape
    means, squares = (np.mean([np.mean((image / 255) ** power, (0, 1)) for image in images], 0) for power in (1, 2))
    deviations = np.sqrt(np.maximum(squares - means**2, 0)).round(4)
    return (channels, height, width), means.round(4).tolist(), np.where(deviations, deviations, 1.0).tolist()
