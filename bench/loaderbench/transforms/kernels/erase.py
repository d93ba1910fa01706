"""Overwriting one box of each image, in place."""

from typing import Any

import numpy as np

from loaderbench.jit.compiler import compiled
from loaderbench.jit.work_queue import Part, shared_out

u64 = np.uint64
NOISE_FACTOR, NOISE_TERM = 6364136223846793005, 1442695040888963407  # of a linear congruential generator


@compiled
def erase(part: Part, images: Any, boxes: Any, values: Any, noisy: bool) -> None:
    """Boxes are (top, left, height, width, seed). `values` has one entry a channel, or 65,536 to draw noise from."""
    if shared_out(part):
        return
    for i in range(part[0], part[1]):
        top, left, state = u64(boxes[i, 0]), u64(boxes[i, 1]), u64(boxes[i, 4])
        for c in range(images.shape[1]):
            value = values[c]
            for y in range(top, top + u64(boxes[i, 2])):
                if noisy:
                    for x in range(left, left + u64(boxes[i, 3])):
                        state = state * u64(NOISE_FACTOR) + u64(NOISE_TERM)
                        images[i, c, y, x] = values[state >> u64(48)]
                else:
                    for x in range(left, left + u64(boxes[i, 3])):
                        images[i, c, y, x] = value
