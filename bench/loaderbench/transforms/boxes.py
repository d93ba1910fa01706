"""The random boxes of RandomResizedCrop and RandomErasing."""

import math

import numpy as np

from loaderbench.jit.work_queue import whole
from loaderbench.randomness import Draws, derive
from loaderbench.transforms.kernels.boxes import draw_boxes
from loaderbench.transforms.stage import Size, table

_TRIES = (2, 8)  # each group has a stream of its own, on which saved states depend


def random_boxes(
    draws: Draws,
    stream: int,
    height: Size,
    width: Size,
    scale: tuple[float, float],
    ratio: tuple[float, float],
    erasing: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of top, left, height and width, and which samples found a box; the others have an empty one."""
    groups = [draws.keys(derive(stream, tries), 2 * tries) for tries in _TRIES] + [draws.keys(stream, 2)]
    keys, count = np.hstack([group.reshape(2, -1) for group in groups]), len(draws)
    bounds = (float(scale[0]), float(scale[1])), (math.log(ratio[0]), math.log(ratio[1]))
    boxes, positions = np.empty((5, count), np.int64), draws.positions.astype(np.uint64)
    draw_boxes(whole(count, 1024 * count), keys, positions, table(count, height, width), *bounds, erasing, boxes)
    return boxes[:4], boxes[4] == 1
