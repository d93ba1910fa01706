"""Mixing each image of a batch with the one before it, in place. Going backwards, only a copy of the last is needed."""

from typing import Any

import numpy as np

from loaderbench.jit import compiled
from loaderbench.loading.kernels.simd import address_of, copy_bytes


@compiled
def _mix(image: Any, before: Any, own: Any, other: Any) -> None:
    """A function of its own: inside the loop over images, the compiler sees overlap and does not vectorise."""
    for k in range(len(image)):
        image[k] = before[k] * other + image[k] * own


@compiled
def mix_up(images: Any, last: Any, share: float) -> None:
    """Keep `share` of each image. Images are N x elements."""
    for i in range(len(images) - 1, -1, -1):
        _mix(images[i], images[i - 1] if i else last, np.float32(share), np.float32(1.0 - share))


@compiled
def mix_labels(classes: Any, soft: Any, share: float) -> None:
    """Give `share` of each row of zeros to its own class, and the rest to that of the row before."""
    for i in range(len(classes)):
        soft[i, classes[i - 1]] = 1 - share
        soft[i, classes[i]] += np.float32(share)


@compiled
def cut_mix(images: Any, last: Any, top: int, left: int, bottom: int, right: int) -> None:
    """Take one box from the image before. Images are contiguous."""
    count, channels, height, width = images.shape
    for i in range(count - 1, -1, -1):
        image = address_of(images) + i * channels * height * width * images.itemsize
        before = image - channels * height * width * images.itemsize if i else address_of(last)
        for c in range(channels):
            for y in range(top, bottom):
                at = ((c * height + y) * width + left) * images.itemsize
                copy_bytes(before + at, image + at, (right - left) * images.itemsize)
