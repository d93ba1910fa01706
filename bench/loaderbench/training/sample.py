"""The fixed sample on which train accuracy is re-evaluated."""

import copy
from typing import Any

from torch.utils.data import DataLoader, Subset

from loaderbench.parallel.collectives import own_share
from loaderbench.training.augmentations import spread_indices


def fixed_sample(train: Any, transform: Any, images: int, batch_size: int) -> list[Any]:
    """Batches of the same training images for every loader and seed, made by torchvision with the validation transform.

    Running accuracy is taken on augmented images while the weights move, so only this compares with validation.
    On several ranks, each gets its share.
    """
    plain = copy.copy(train)
    plain.transform = transform
    return list(DataLoader(Subset(plain, own_share(spread_indices(len(plain), images))), batch_size))
