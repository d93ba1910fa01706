"""Drawing boxes of a given area and shape as torchvision does: the first of ten tries that fits."""

import math
from typing import Any

import numpy as np

from loaderbench.jit.compiler import compiled
from loaderbench.jit.work_queue import Part, shared_out
from loaderbench.randomness import between, bits_at, fraction


@compiled
def draw_boxes(
    part: Part, keys: Any, positions: Any, sizes: Any, scale: Any, aspects: Any, erasing: bool, boxes: Any
) -> None:
    """Fill rows of top, left, height, width, and whether a try fitted; if none did, the box is empty.

    `keys` has a column for each try's area and shape, and a last one for the corner. `aspects` bounds the logarithm
    of the ratio. A crop's ratio is width over height, and it may fill the image. An erased box's is the inverse, and
    it may not.
    """
    if shared_out(part):
        return
    for i in range(part[0], part[1]):
        position, height, width = positions[i], sizes[i, 0], sizes[i, 1]
        tall = wide = found = 0
        for at in range(keys.shape[1] - 1):
            area = height * width * between(scale, fraction(bits_at(keys[0, at], position)))
            aspect = math.exp(between(aspects, fraction(bits_at(keys[1, at], position))))
            long, short = np.rint(math.sqrt(area * aspect)), np.rint(math.sqrt(area / aspect))
            if erasing and long < height and short < width:
                tall, wide, found = int(long), int(short), 1
                break
            if not erasing and 0 < short <= height and 0 < long <= width:
                tall, wide, found = int(short), int(long), 1
                break
        boxes[0, i] = int((height - tall + 1) * fraction(bits_at(keys[0, -1], position)))
        boxes[1, i] = int((width - wide + 1) * fraction(bits_at(keys[1, -1], position)))
        boxes[2, i], boxes[3, i], boxes[4, i] = tall, wide, found
