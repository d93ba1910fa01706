"""The fused kernel: gather, pad, crop, flip, normalise and convert, in one pass over the output."""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from loaderbench.jit import compiled
from loaderbench.loading.kernels.simd import address_of, finish_stores, images_type, move_pixels, pixel_move, prefetch

BORDERS = ("constant", "edge", "reflect", "symmetric")
_RUN = 16  # pixels a move
_PREFETCH_BYTES = 2**16  # the largest image that is fetched while the one before it is written


def window(
    images: np.ndarray,
    rows: np.ndarray,
    views: np.ndarray,
    out: np.ndarray,
    target: str,
    affine: np.ndarray,
    border: int,
    fill: np.ndarray,
    margin: int,
    streaming: bool,
) -> None:
    """Write the view (top, left, height, width, flip y, flip x) of each `images[rows[i]]` to `out[i]`.

    A view may reach up to `margin` columns, and any number of rows, past its image: `border` says what lies there.
    `streaming` writes past the cache, where whole lines allow it; `out` must then start on a cache line.
    """
    _, channels, _, width = images.shape
    item = images.itemsize
    kernel = _kernel(
        _RUN if width >= _RUN and out.shape[3] >= _RUN else 1,
        channels,
        "uint8" if item == 1 else "float32",
        images.strides[3] == channels * item > item == images.strides[1],
        target,
        out.strides[3] == channels * out.itemsize > out.itemsize == out.strides[1],
        streaming and target == "float32" and width >= _RUN and out.shape[3] % _RUN == 0,
    )
    canvas = np.empty((out.shape[2] + 1) * (width + 2 * margin) * channels, images.dtype)
    kernel(images, rows, views, out, affine, border, fill, margin, canvas)


@compiled
def _extend(at: int, size: int, border: int) -> int:
    """The pixel that stands at a place outside the image, or -1 for the fill."""
    if border == 0:
        return -1
    if border == 1 or size == 1:
        return 0 if at < 0 else size - 1
    period = 2 * size - 2 if border == 2 else 2 * size
    at %= period
    return at if at < size else period - at - (border == 3)


@cache
def _kernel(
    lanes: int, channels: int, source: str, from_packed: bool, target: str, to_packed: bool, streaming: bool
) -> Any:
    """Sources are read where they lie, so nothing is prepared, copied or stale.

    A view that leaves its image goes through a small canvas whose margins hold the padding. Every row is then whole
    vectors with no test for the edge; a last, short run overlaps the one before it.
    """
    stage = pixel_move(lanes, channels, source, source, from_packed=from_packed, to_packed=from_packed)
    traits = {"from_packed": from_packed, "to_packed": to_packed, "streaming": streaming}
    forward = pixel_move(lanes, channels, source, target, **traits)
    mirrored = pixel_move(lanes, channels, source, target, **traits, mirror=True)
    scaled = int(target != "uint8")
    item = 1 if source == "uint8" else 4
    step = channels if from_packed else 1
    out_step = {"uint8": 1, "float32": 4}.get(target, 2) * (channels if to_packed else 1)

    def kernel(
        images: Any, rows: Any, views: Any, out: Any, affine: Any, border: int, fill: Any, margin: int, canvas: Any
    ) -> None:
        _, _, height, width = images.shape
        count, _, out_height, out_width = out.shape
        pixel, out_plane, numbers = step * item, out.strides[1], address_of(affine)
        line = (width + 2 * margin) * step  # the canvas, in elements; its last line stays all fill
        plane = 1 if from_packed else line * (out_height + 1)
        size = height * width * channels * item
        lines_ahead = size // (64 * out_height) + 1 if count > 1 and size <= _PREFETCH_BYTES else 0
        painted = False
        for i in range(count):
            top, left = views[i, 0], views[i, 1]
            image = address_of(images) + rows[i] * images.strides[0]
            ahead = address_of(images) + rows[min(i + 1, count - 1)] * images.strides[0]
            src, src_plane, src_line = image + top * images.strides[2], images.strides[1], images.strides[2]
            if top < 0 or left < 0 or top + out_height > height or left + out_width > width:
                if not painted:
                    for c in range(channels):
                        for k in range((out_height + 1) * (width + 2 * margin)):
                            canvas[c * plane + k * step] = fill[c]
                    painted = True
                src = address_of(canvas) + margin * pixel
                for y in range(out_height):
                    row = top + y if 0 <= top + y < height else _extend(top + y, height, border)
                    start = image + row * src_line if row >= 0 else src + out_height * line * item
                    apart = src_plane if row >= 0 else plane * item
                    for run in range(0, width, lanes):
                        at = min(run, width - lanes) * pixel
                        move_pixels(stage, 0, start + at, apart, src + y * line * item + at, plane * item, 0)
                for x in range(left, left + out_width if border else left):
                    if not 0 <= x < width:
                        column = _extend(x, width, border)
                        for c in range(channels):
                            for y in range(out_height):
                                at = c * plane + y * line + margin * step
                                canvas[np.uint64(at + x * step)] = canvas[np.uint64(at + column * step)]
                src_plane, src_line = plane * item, line * item
            src += left * pixel
            if views[i, 4]:
                src, src_line = src + (out_height - 1) * src_line, -src_line
            dst, last, mirror = address_of(out) + i * out.strides[0], out_width - lanes, views[i, 5]
            for _y in range(out_height):
                for _line in range(lines_ahead):  # spread over the rows, since a burst would stall
                    prefetch(ahead)
                    ahead += 64
                for run in range(0, out_width, lanes):
                    x = min(run, last)
                    to = dst + x * out_step
                    if mirror:
                        move_pixels(mirrored, scaled, src + (last - x) * pixel, src_plane, to, out_plane, numbers)
                    else:
                        move_pixels(forward, scaled, src + x * pixel, src_plane, to, out_plane, numbers)
                src += src_line
                dst += out.strides[2]
        if streaming:
            finish_stores()

    elements, whole = getattr(types, source)[::1], types.int64
    arrays = (images_type(source, readonly=True), whole[::1], whole[:, ::1], images_type(target))
    return compiled(kernel, (*arrays, types.float32[::1], whole, elements, whole, elements), forward)
