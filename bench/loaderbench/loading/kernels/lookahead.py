"""Asking for the images that a kernel reads next. Shuffled images are too short for the hardware to see them coming."""

from typing import Any

from numba.extending import register_jitable

from loaderbench.loading.kernels.simd import address_of, prefetch

_LINE, _PAGE = 64, 4096
_LARGEST_BYTES = 2**18  # a larger image would leave the cache before it is read


@register_jitable(forceinline=True)
def plan_fetching(images: Any, rows: Any, boxes: Any, i: int, steps: int) -> tuple[int, int, int]:
    """What to `fetch` in `steps` calls while working on `images[rows[i]]`, since a burst would stall.

    Each box starts with the top, left and height of what is read. The pages of an image further on are touched at once,
    so that their addresses are translated by the time that its lines are asked for.
    """
    _, channels, height, width = images.shape
    size, last = channels * height * width * images.itemsize, len(rows) - 1
    coming = i + 1 + _PAGE // size
    if coming > last or size > _LARGEST_BYTES:
        return 0, 0, 0
    later = address_of(images) + rows[min(coming + 2, last)] * images.strides[0]
    for at in range(0, size + _PAGE - 1, _PAGE):
        prefetch(later + min(at, size - 1))
    start = address_of(images) + rows[coming] * images.strides[0]
    end, line = start + size, images.strides[2]
    if line * height == size:  # not in planes, so the wanted lines lie together
        top = boxes[coming, 0]
        start, end = start + max(top, 0) * line, start + min(top + boxes[coming, 2], height) * line
    return start & -_LINE, end, ((end - start) // (_LINE * steps) + 1) * _LINE


@register_jitable
def fetch(start: int, end: int, count: int) -> int:
    """Ask for up to `count` bytes from `start`, and return where the rest starts."""
    stop = min(start + count, end)
    while start < stop:
        prefetch(start)
        start += _LINE
    return start
