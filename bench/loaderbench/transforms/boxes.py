"""The random boxes of RandomResizedCrop and RandomErasing."""

import math
from typing import Any

import numpy as np

from loaderbench.jit.work_queue import Part, parallel, samples, whole
from loaderbench.randomness import Draws, between, bits_at, derive, fraction
from loaderbench.transforms.stage import BOX, Box, Size, table

_TRIES = (2, 8)  # each group has a stream of its own, on which saved states depend
Bounds = tuple[float, float]


def random_boxes(
    draws: Draws, stream: int, height: Size, width: Size, scale: Bounds, ratio: Bounds, erasing: bool
) -> Box:
    """A sample that finds no box has an empty one."""
    groups = [draws.keys(derive(stream, tries), 2 * tries) for tries in _TRIES] + [draws.keys(stream, 2)]
    keys, count = np.hstack([group.reshape(2, -1) for group in groups]), len(draws)
    bounds = (float(scale[0]), float(scale[1])), (math.log(ratio[0]), math.log(ratio[1]))
    boxes, positions = np.empty((len(BOX), count), np.int64), draws.positions.astype(np.uint64)
    _draw_boxes(whole(count, 1024 * count), keys, positions, table(count, height, width), *bounds, erasing, boxes)
    return Box(*boxes)


@parallel
def _draw_boxes(
    part: Part, keys: Any, positions: Any, sizes: Any, scale: Any, aspects: Any, erasing: bool, boxes: Any
) -> None:
    """As torchvision does, take the first of ten tries that fits. `boxes` has a row for each field of a Box.

    `keys` has a column for each try's area and shape, and a last one for the corner. `aspects` bounds the logarithm
    of the ratio. A crop's ratio is width over height, and it may fill the image. An erased box's is the inverse, and
    it may not.
    """
    for i in samples(part):
        position = positions[i]
        height, width = sizes[i]
        tall = wide = 0
        for at in range(keys.shape[1] - 1):
            area = height * width * between(scale, fraction(bits_at(keys[0, at], position)))
            aspect = math.exp(between(aspects, fraction(bits_at(keys[1, at], position))))
            long, short = np.rint(math.sqrt(area * aspect)), np.rint(math.sqrt(area / aspect))
            if erasing and long < height and short < width:
                tall, wide = int(long), int(short)
                break
            if not erasing and 0 < short <= height and 0 < long <= width:
                tall, wide = int(short), int(long)
                break
        boxes[BOX.top, i] = int((height - tall + 1) * fraction(bits_at(keys[0, -1], position)))
        boxes[BOX.left, i] = int((width - wide + 1) * fraction(bits_at(keys[1, -1], position)))
        boxes[BOX.height, i] = tall
        boxes[BOX.width, i] = wide
