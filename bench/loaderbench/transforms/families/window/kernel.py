"""Gather, pad, crop, flip, normalise, erase and convert, in one pass over the output."""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from loaderbench.jit import simd
from loaderbench.jit.compiler import compiled
from loaderbench.jit.simd import STORAGE, address_of, copy_bytes, finish_stores, move_pixels, pixel_move
from loaderbench.jit.work_queue import PART, Part, parallel, samples
from loaderbench.transforms.lookahead import fetch, plan_fetching
from loaderbench.transforms.stage import BOX, columns

BORDERS = ("constant", "edge", "reflect", "symmetric")
CONSTANT, _EDGE, _REFLECT, _SYMMETRIC = range(4)
Shape = tuple[int, ...]
_RUN = 16  # pixels a move


class View(NamedTuple):
    """It may reach up to `margin` columns, and any number of rows, past its image. The border says what lies there."""

    top: Any
    left: Any
    height: Any
    width: Any
    flip_y: Any
    flip_x: Any
    margin: Any


VIEW = columns(View)


@lru_cache(maxsize=256)
def kernel_for(
    shape: Shape, strides: Shape, item: int, out_width: int, out_strides: Shape, target: str, stream: bool, erase: bool
) -> Any:
    (channels, _, width), out_item = shape, STORAGE[target].itemsize
    to_packed = out_strides[3] == channels * out_item > out_item == out_strides[1]
    lanes = math.gcd(out_width, max(_RUN, 32 // out_item))  # of runs that tile a row: only those can be streamed
    streaming = stream and lanes * out_item >= 16 and _RUN // 2 <= lanes <= width
    if not streaming:
        lanes = _RUN if min(width, out_width) >= _RUN else 1
    from_packed = strides[3] == channels * item > item == strides[1]
    return _kernel(lanes, channels, item, from_packed, target, to_packed, streaming, erase)


@compiled
def _extend(at: int, size: int, border: int) -> int:
    """The pixel that stands at a place outside the image, or -1 for the fill."""
    if border == CONSTANT:
        return -1
    if border == _EDGE or size == 1:
        return 0 if at < 0 else size - 1
    period = 2 * size - 2 if border == _REFLECT else 2 * size
    at %= period
    return at if at < size else period - at - (border == _SYMMETRIC)


@cache
def _kernel(
    lanes: int, channels: int, item: int, from_packed: bool, target: str, to_packed: bool, streaming: bool, erase: bool
) -> Any:
    """Sources are read where they lie, so nothing is prepared, copied or stale.

    A view that leaves its image goes through a small canvas whose margins hold the padding. Every row is then whole
    vectors with no test for the edge; a last, short run overlaps the one before it.
    """
    source = "uint8" if item == 1 else "float32"
    stage = pixel_move(lanes, channels, source, source, from_packed=from_packed, to_packed=from_packed)
    traits = {"from_packed": from_packed, "to_packed": to_packed, "streaming": streaming, "erasing": erase}
    forward = pixel_move(lanes, channels, source, target, **traits)
    mirrored = pixel_move(lanes, channels, source, target, **traits, mirror=True)
    scaled = int(target != "uint8")
    step = channels if from_packed else 1
    out_step = STORAGE[target].itemsize * (channels if to_packed else 1)

    def kernel(
        part: Part, images: Any, rows: Any, views: Any, out: Any, affine: Any, border: int, fill: Any, holes: Any
    ) -> None:
        margin = views[0, VIEW.margin]
        _, _, height, width = images.shape
        _, _, out_height, out_width = out.shape
        pixel, out_plane, numbers = step * item, out.strides[1], address_of(affine)
        line = (width + 2 * margin) * step  # the canvas, in elements; its last line stays all fill
        plane = 1 if from_packed else line * (out_height + 1)
        canvas, painted = np.empty((out_height + 1) * (width + 2 * margin) * channels, fill.dtype), False
        for i in samples(part):
            top, left = views[i, VIEW.top], views[i, VIEW.left]
            image = address_of(images) + rows[i] * images.strides[0]
            ahead, pace = plan_fetching(images, rows, views, i, out_height)
            src, src_plane, src_line = image + top * images.strides[2], images.strides[1], images.strides[2]
            if top < 0 or left < 0 or top + out_height > height or left + out_width > width:
                if not painted:
                    for c in range(channels):
                        for k in range(width + 2 * margin):
                            canvas[c * plane + k * step] = fill[c]
                    for c in range(channels // step):
                        first = address_of(canvas) + c * plane * item
                        for y in range(1, out_height + 1):
                            copy_bytes(first, first + y * line * item, line * item)
                    painted = True
                src = address_of(canvas) + margin * pixel
                for y in range(out_height):
                    row = top + y if 0 <= top + y < height else _extend(top + y, height, border)
                    start = image + row * src_line if row >= 0 else src + out_height * line * item
                    apart = src_plane if row >= 0 else plane * item
                    for run in range(0, width, lanes):
                        at = min(run, width - lanes) * pixel
                        move_pixels(stage, 0, start + at, apart, src + y * line * item + at, plane * item, 0, 0, 0)
                for x in range(left, left + out_width if border else left):
                    if not 0 <= x < width:
                        column = _extend(x, width, border)
                        for c in range(channels):
                            for y in range(out_height):
                                at = c * plane + y * line + margin * step
                                canvas[np.uint64(at + x * step)] = canvas[np.uint64(at + column * step)]
                src_plane, src_line = plane * item, line * item
            src += left * pixel
            if views[i, VIEW.flip_y]:
                src, src_line = src + (out_height - 1) * src_line, -src_line
            dst, last, mirror = address_of(out) + i * out.strides[0], out_width - lanes, views[i, VIEW.flip_x]
            hole_top = hole_left = tall = wide = 0
            if holes is not None:
                hole_top, hole_left = holes[i, BOX.top], holes[i, BOX.left]
                tall, wide = holes[i, BOX.height], holes[i, BOX.width]
            for y in range(out_height):
                ahead, erased = fetch(ahead, pace), wide if 0 <= y - hole_top < tall else 0
                for run in range(0, out_width, lanes):
                    x = min(run, last)
                    to, hole = dst + x * out_step, hole_left - x
                    if mirror:
                        start = src + (last - x) * pixel
                        move_pixels(mirrored, scaled, start, src_plane, to, out_plane, numbers, hole, erased)
                    else:
                        move_pixels(forward, scaled, src + x * pixel, src_plane, to, out_plane, numbers, hole, erased)
                src += src_line
                dst += out.strides[2]
        if streaming:
            finish_stores()

    # Not uint8[::1]: building an FFCV loader alters Numba's one instance of that type, and no array matches it again.
    elements, integer = (types.int8 if item == 1 else types.float32)[::1], types.int64
    arrays = (simd.images_type(source, readonly=True), integer[::1], integer[:, ::1], simd.images_type(target))
    holes = integer[:, ::1] if erase else types.none
    return parallel(kernel, (PART, *arrays, types.float32[::1], integer, elements, holes), forward)
