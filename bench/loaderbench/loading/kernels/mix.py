"""Mixing each image of a batch with the one before it, in place. Going backwards, only the last needs a copy."""

from typing import Any

import numpy as np

from loaderbench.jit import compiled


@compiled
def mix_up(images: Any, share: float) -> None:
    """Keep `share` of each image. Images are N x elements."""
    last, own, other = images[-1].copy(), np.float32(share), np.float32(1.0 - share)
    for i in range(len(images) - 1, -1, -1):
        image, before = images[i], images[i - 1] if i else last
        for k in range(len(image)):
            image[k] = before[k] * other + image[k] * own


@compiled
def cut_mix(images: Any, top: int, left: int, bottom: int, right: int) -> None:
    """Take one box from the image before."""
    last = images[-1].copy()
    for i in range(len(images) - 1, -1, -1):
        image, before = images[i], images[i - 1] if i else last
        for c in range(len(image)):
            for y in range(np.uint64(top), np.uint64(bottom)):
                for x in range(np.uint64(left), np.uint64(right)):
                    image[c, y, x] = before[c, y, x]
