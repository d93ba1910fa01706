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
    aspects = (math.log(ratio[0]), math.log(ratio[1]))
    for tries in _ROUNDS:
        uniform = Draws(draws.key, draws.positions[waiting]).uniform(derive(stream, tries), 2 * tries)
        tall, wide = limits.take(waiting, axis=1).astype(np.float64)
        area, aspect = tall * wide * between(scale, uniform[:tries]), np.exp(between(aspects, uniform[tries:]))
        long, short = np.rint(np.sqrt(area * aspect)), np.rint(np.sqrt(area / aspect))
        heights, widths = (long, short) if erasing else (short, long)
        if erasing:
            fits = (heights < tall) & (widths < wide)
        else:
            fits = (heights > 0) & (heights <= tall) & (widths > 0) & (widths <= wide)
        failed = ~fits[0]
        for later in fits[1:]:  # only the first try that fits counts
            later &= failed
            failed ^= later
        sides[0][waiting], sides[1][waiting] = (heights * fits).sum(axis=0), (widths * fits).sum(axis=0)
        waiting = waiting[failed]
        if not len(waiting):
            break
    found = np.ones(len(draws), bool)
    found[waiting] = False
    return np.vstack([below(limits - sides + 1, draws.uniform(stream, 2)), sides]), found
