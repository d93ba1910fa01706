"""Asking for the images that a kernel reads next. Shuffled images are too short for the hardware to see them coming."""

from typing import Any

from numba.extending import register_jitable

from loaderbench.jit.simd import address_of, prefetch_once
from loaderbench.transforms.stage import BOX

_LINE, _PAGE = 64, 4096
_LARGEST_BYTES = 2**18  # a larger image would leave the cache before it is read


@register_jitable(forceinline=True)
def plan_fetching(images: Any, rows: Any, boxes: Any, i: int, steps: int) -> tuple[int, int]:
    """Where to start, and how many bytes to `fetch` in each of `steps` calls while working on `images[rows[i]]`.

    An even pace is quickest. `boxes` has the Box of each image that is read. The pages of an image
    further on are touched at once, so that their addresses are translated before its lines are asked for.
    """
    _, channels, height, width = images.shape
    size, last = channels * height * width * images.itemsize, len(rows) - 1
    coming = i + 1 + _PAGE // size
    if coming > last or size > _LARGEST_BYTES:
        return 0, 0
    later = address_of(images) + rows[min(coming + 2, last)] * images.strides[0]
    for at in range(0, size + _PAGE - 1, _PAGE):
        prefetch_once(later + min(at, size - 1))
    start = address_of(images) + rows[coming] * images.strides[0]
    end, line = start + size, images.strides[2]
    if line * height == size:  # not in planes, so the wanted lines lie together
        top = boxes[coming, BOX.top]
        start, end = start + max(top, 0) * line, start + min(top + boxes[coming, BOX.height], height) * line
    first = start & -_LINE
    return first, (end - first) // steps + 1


@register_jitable
def fetch(start: int, count: int) -> int:
    """Ask for the lines that begin within `count` bytes of `start`, and return where those bytes end."""
    line = start + _LINE - 1 & -_LINE
    while line < start + count:
        prefetch_once(line)
        line += _LINE
    return start + count
