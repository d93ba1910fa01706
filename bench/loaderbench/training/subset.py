"""A smaller dataset that every contender can read."""

from typing import Any

import numpy as np

from loaderbench.data.arrays import ArrayDataset
from loaderbench.training.augmentations import spread_indices


def fixed_subset(dataset: Any, images: int | None) -> Any:
    """The same random `images` samples for every seed, of a dataset that has no transform yet. None keeps all."""
    if images is not None and (not isinstance(images, int) or images < 1):
        raise ValueError(f"A subset cannot have {images!r} images. Give a whole number, 1 or more, or None for all.")
    if images is None or images >= len(dataset):
        return dataset
    pictures, labels = zip(*(dataset[index] for index in spread_indices(len(dataset), images)), strict=True)
    return ArrayDataset(np.stack(pictures), labels, classes=dataset.classes)
