"""Mixing each image of a batch with the one before it, in place.

The batch is cut into runs of equal length, one a thread. Going backwards, a run needs only a copy of the image that
comes before it: `befores` holds these, and a `Part` counts runs.
"""

from typing import Any

import numpy as np

from loaderbench.jit.compiler import compiled
from loaderbench.jit.simd import address_of, copy_bytes
from loaderbench.jit.work_queue import Part, shared_out


@compiled
def _mix(image: Any, before: Any, own: Any, other: Any) -> None:
    """A function of its own: inside the loop over images, the compiler sees overlap and does not vectorise."""
    for k in range(len(image)):
        image[k] = before[k] * other + image[k] * own


@compiled
def mix_up(part: Part, images: Any, befores: Any, length: int, share: float) -> None:
    """Keep `share` of each image. Images are N x elements."""
    if shared_out(part):
        return
    for i in range(min(part[1] * length, len(images)) - 1, part[0] * length - 1, -1):
        _mix(
            images[i], images[i - 1] if i % length else befores[i // length], np.float32(share), np.float32(1.0 - share)
        )


@compiled
def mix_labels(classes: Any, soft: Any, share: float) -> None:
    """Give `share` of each row of zeros to its own class, and the rest to that of the row before."""
    for i in range(len(classes)):
        soft[i, classes[i - 1]] = 1 - share
        soft[i, classes[i]] += np.float32(share)


@compiled
def cut_mix(part: Part, images: Any, befores: Any, length: int, top: int, left: int, bottom: int, right: int) -> None:
    """Take one box from the image before. Images are contiguous."""
    if shared_out(part):
        return
    count, channels, height, width = images.shape
    size = channels * height * width * images.itemsize
    for i in range(min(part[1] * length, count) - 1, part[0] * length - 1, -1):
        image = address_of(images) + i * size
        before = image - size if i % length else address_of(befores) + i // length * size
        for c in range(channels):
            for y in range(top, bottom):
                at = ((c * height + y) * width + left) * images.itemsize
                copy_bytes(before + at, image + at, (right - left) * images.itemsize)
