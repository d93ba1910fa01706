"""Random boxes of a given area and shape, drawn as torchvision draws them: the first of ten tries that fits."""

import math

import numpy as np

from loaderbench.loading.randomness import Draws, below, between, derive
from loaderbench.loading.transforms.stage import Size

_ROUNDS = (2, 8)  # nearly all samples succeed in two tries, so only the rest pay for the other eight


def random_boxes(
    draws: Draws,
    stream: int,
    height: Size,
    width: Size,
    scale: tuple[float, float],
    ratio: tuple[float, float],
    erasing: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of top, left, height and width, and which samples found a box; the others have an empty one.

    A crop's ratio is width over height, and it may fill the image. An erased box's is the inverse, and it may not.
    """
    limits = np.stack([np.broadcast_to(side, len(draws)) for side in (height, width)])
    sides, waiting = np.zeros(limits.shape, np.int64), np.arange(len(draws))
    for tries in _ROUNDS:
        uniform = Draws(draws.key, draws.positions[waiting]).uniform(derive(stream, tries), 2 * tries)
        room = limits[:, None, waiting]
        area = room[0] * room[1] * between(scale, uniform[:tries])
        aspect = np.exp(between((math.log(ratio[0]), math.log(ratio[1])), uniform[tries:]))
        tried = np.rint(np.sqrt([area * aspect, area / aspect] if erasing else [area / aspect, area * aspect]))
        fits = (tried < room if erasing else (tried > 0) & (tried <= room)).all(axis=0)
        found = fits.any(axis=0)
        sides[:, waiting[found]] = tried[:, fits.argmax(axis=0)[found], np.flatnonzero(found)]
        waiting = waiting[~found]
        if not len(waiting):
            break
    found = np.ones(len(draws), bool)
    found[waiting] = False
    return np.vstack([below(limits - sides + 1, draws.uniform(stream, 2)), sides]), found
