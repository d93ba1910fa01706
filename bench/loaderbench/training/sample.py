"""The fixed sample on which train accuracy is re-evaluated."""

import copy
from typing import Any

from torch.utils.data import DataLoader, Subset

from loaderbench.training.augmentations import spread_indices


def fixed_sample(train: Any, transform: Any, images: int, batch_size: int) -> list[Any]:
    """Batches of the same training images for every loader and seed, made by torchvision with the validation transform.

    Running accuracy is taken on augmented images while the weights move, so only this compares with validation.
    """
    plain = copy.copy(train)
    plain.transform = transform
    return list(DataLoader(Subset(plain, spread_indices(len(plain), images)), batch_size))
