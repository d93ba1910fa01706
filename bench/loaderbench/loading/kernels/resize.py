"""Antialiased resizing, with Pillow's filters, order of passes and fixed-point arithmetic."""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import register_jitable

from loaderbench.jit import compiled
from loaderbench.loading.kernels.simd import (
    LANES,
    TILE,
    WEIGHT_BITS,
    address_of,
    blend_rows,
    copy_bytes,
    images_type,
    transpose_tile,
)

BILINEAR, BICUBIC, LANCZOS, ALIASED_BILINEAR, PIL_NEAREST, TORCH_NEAREST, TORCH_NEAREST_EXACT = range(7)
SUPPORT = (1.0, 2.0, 3.0, 1.0, 1.0, 1.0, 1.0)


def resize(images: np.ndarray, rows: np.ndarray, boxes: np.ndarray, out: np.ndarray, method: int) -> None:
    """Resize a box of each `images[rows[i]]` to the contiguous `out[i]`.

    A row of `boxes` is the box (top, left, height, width), the output size, the part of the output that is wanted
    (top, left, bottom, right), and whether the vertical pass comes first. Only the wanted part comes out right,
    and only the pixels that it depends on need to be.
    """
    _kernel("uint8" if images.itemsize == 1 else "float32")(images, rows, boxes, out, method)


@compiled
def _weight(x: float, method: int) -> float:
    x = abs(x)
    if method == BICUBIC:
        return (1.5 * x - 2.5) * x * x + 1 if x < 1 else (((x - 5) * x + 8) * x - 4) * -0.5 if x < 2 else 0.0
    if method == LANCZOS:
        angle = x * math.pi
        return 1.0 if x == 0 else math.sin(angle) / angle * math.sin(angle / 3) / (angle / 3) if x < 3 else 0.0
    return max(1.0 - x, 0.0)


@compiled
def _taps(size: int, out_size: int, first: int, end: int, method: int, unit: Any) -> tuple[Any, Any]:
    """For outputs first..end along one axis: the first pixel that each reads, and its weights, which sum to `unit`.

    All get equally many taps, some of weight zero, so that the blending loop never mispredicts.
    """
    scale = size / out_size
    starts = np.empty(end - first, np.int64)
    if method >= PIL_NEAREST:
        place = scale * 0.5
        for o in range(end):
            if o >= first:
                centre = np.float32(o + (0.5 if method == TORCH_NEAREST_EXACT else 0.0))
                nearest = int(place) if method == PIL_NEAREST else int(centre * np.float32(scale))
                starts[o - first] = min(nearest, size - 1)
            place += scale
        return starts, np.full((end - first, 1), unit)
    stretch = 1.0 if method == ALIASED_BILINEAR else max(scale, 1.0)
    support, shrink = SUPPORT[method] * stretch, 1.0 / stretch
    taps = stop = 0
    for o in range(first, end):
        starts[o - first] = max(int((o + 0.5) * scale - support + 0.5), 0)
        stop = min(int((o + 0.5) * scale + support + 0.5), size)
        taps = max(taps, stop - starts[o - first])
    weights, exact = np.full((end - first, taps), unit), np.empty(taps)
    for o in range(first, end):
        start = starts[o - first] = min(starts[o - first], stop - taps)
        total = 0.0
        for k in range(taps):
            exact[k] = _weight((start + k - (o + 0.5) * scale + 0.5) * shrink, method)
            total += exact[k]
        share = unit / total
        for k in range(taps):
            weights[o - first, k] = exact[k] * share if unit == 1 else np.rint(exact[k] * share)
    return starts, weights


@register_jitable(inline="always")
def _blend_run(
    dtype: str, item: int, src: int, line: int, weights: int, taps: int, dst: int, run: int, spare: int
) -> None:
    """Blend rows of `run` bytes. A run shorter than a vector goes through `spare`, or overshoots if that is 0."""
    vector = LANES * item
    if run >= vector or not spare:
        for at in range(0, run - vector, vector):
            blend_rows(dtype, src + at, line, weights, taps, dst + at)
        last = max(run - vector, 0)
        blend_rows(dtype, src + last, line, weights, taps, dst + last)
    else:
        for k in range(taps):
            copy_bytes(src + k * line, spare + (k + 1) * vector, run)
        blend_rows(dtype, spare + vector, vector, weights, taps, spare)
        copy_bytes(spare, dst, run)


@cache
def _kernel(dtype: str) -> Any:
    """Vectors blend rows well and columns badly, so each strip of LANES rows is transposed for the horizontal pass.

    Transposing also separates the channels of packed pixels, at no cost.
    """
    item = 1 if dtype == "uint8" else 4
    unit = np.int32(1 << WEIGHT_BITS) if dtype == "uint8" else np.float32(1)
    vector = LANES * item

    def kernel(images: Any, rows: Any, boxes: Any, out: Any, method: int) -> None:
        channels, out_height, out_width = out.shape[1:]
        packed = images.strides[3] == channels * item and images.strides[1] == item
        x_starts, x_weights = y_starts, y_weights = _taps(1, 1, 0, 1, PIL_NEAREST, unit)
        x_known = y_known = (0, 0, 0)
        scratch, out_end = np.empty(0, np.uint8), address_of(out) + out.size * item
        for i in range(len(rows)):
            y_axis, x_axis = (boxes[i, 2], boxes[i, 6], boxes[i, 8]), (boxes[i, 3], boxes[i, 7], boxes[i, 9])
            if y_axis != y_known:
                y_starts, y_weights = _taps(y_axis[0], out_height, y_axis[1], y_axis[2], method, unit)
            if x_axis != x_known:
                x_starts, x_weights = _taps(x_axis[0], out_width, x_axis[1], x_axis[2], method, unit)
            y_known, x_known = y_axis, x_axis
            (new_height, y_taps), (new_width, x_taps) = y_weights.shape, x_weights.shape
            y0, x0 = y_starts[0], x_starts[0]
            height, width = y_starts[-1] + y_taps - y0, x_starts[-1] + x_taps - x0
            src = address_of(images) + rows[i] * images.strides[0]
            src_end = src + (channels - 1) * images.strides[1] + (images.shape[2] - 1) * images.strides[2]
            src += (boxes[i, 0] + y0) * images.strides[2] + (boxes[i, 1] + x0) * images.strides[3]

            # Lines are an odd number of vectors long, so that a column does not fall into one cache set.
            line = (width * channels // LANES + 1 | 1) * vector
            new_line = (new_width * channels // LANES + 1 | 1) * vector
            rows_first = boxes[i, 10]
            height = new_height if rows_first else height
            needed = 2 * LANES * line + (height + 2 * LANES) * new_line + (y_taps + 1) * vector + 64
            if len(scratch) < needed:
                scratch = np.empty(needed, np.uint8)
            strip = address_of(scratch) + 63 & -64
            columns = strip + LANES * line
            new_columns = columns + LANES * line
            ends = new_columns + LANES * new_line
            narrowed = ends + (y_taps + 1) * vector
            x_apart, c_apart = (channels * vector, vector) if packed else (vector, width * vector)
            run, src_line = width * item * (channels if packed else 1), images.strides[2]
            for top in range(0, height, LANES):
                for y in range(top, min(top + LANES, height)):
                    for c in range(1 if packed else channels):
                        start = src + (y_starts[y] - y0 if rows_first else y) * src_line + c * images.strides[1]
                        to, weights = strip + (y - top) * line + c * run, address_of(y_weights) + 4 * y * y_taps
                        if rows_first:
                            spare = 0 if src_line > 0 and start + (y_taps - 1) * src_line + vector <= src_end else ends
                            _blend_run(dtype, item, start, src_line, weights, y_taps, to, run, spare)
                        else:
                            copy_bytes(start, to, run)
                for x in range(0, width * channels, TILE):
                    transpose_tile(dtype, strip + x * item, line, columns + x * vector, vector)
                for c in range(channels):
                    for x in range(new_width):
                        start = columns + (x_starts[x] - x0) * x_apart + c * c_apart
                        weights = address_of(x_weights) + 4 * x * x_taps
                        blend_rows(dtype, start, x_apart, weights, x_taps, new_columns + (c * new_width + x) * vector)
                for x in range(0, new_width * channels, LANES):
                    for y in range(0, min(LANES, height - top), TILE):
                        to = narrowed + (top + y) * new_line + x * item
                        transpose_tile(dtype, new_columns + x * vector + y * item, vector, to, new_line)

            dst = address_of(out) + i * out.strides[0] + y_axis[1] * out.strides[2] + x_axis[1] * item
            run = new_width * item
            for c in range(channels):
                for y in range(new_height):
                    start = narrowed + (y if rows_first else y_starts[y] - y0) * new_line + c * run
                    to, weights = dst + c * out.strides[1] + y * out.strides[2], address_of(y_weights) + 4 * y * y_taps
                    if rows_first:
                        copy_bytes(start, to, run)
                    else:
                        spare = 0 if to + vector <= out_end else ends  # what it overshoots into is written later
                        _blend_run(dtype, item, start, new_line, weights, y_taps, to, run, spare)

    whole = types.int64
    signature = (images_type(dtype, readonly=True), whole[::1], whole[:, ::1], images_type(dtype), whole)
    return compiled(kernel, signature, dtype)
