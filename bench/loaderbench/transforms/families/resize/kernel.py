"""Antialiased resizing, with Pillow's filters, order of passes and fixed-point arithmetic."""

import math
from functools import cache, lru_cache
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types
from numba.extending import register_jitable

from loaderbench.jit.compiler import compiled
from loaderbench.jit.simd import (
    LANES,
    TILE,
    WEIGHT_BITS,
    address_of,
    blend_rows,
    copy_bytes,
    images_type,
    transpose_tile,
)
from loaderbench.jit.work_queue import END, PART, THREAD, Part, parallel, samples, thread_count, whole
from loaderbench.transforms.lookahead import fetch, plan_fetching
from loaderbench.transforms.stage import BOX, columns

BILINEAR, BICUBIC, LANCZOS, ALIASED_BILINEAR, PIL_NEAREST, TORCH_NEAREST, TORCH_NEAREST_EXACT = range(7)
SUPPORT = (1.0, 2.0, 3.0, 1.0, 1.0, 1.0, 1.0)
_KEPT_WEIGHTS = 2**16
Sides = tuple[int, ...]
Filters = tuple[np.ndarray, np.ndarray, np.ndarray]


class Resizing(NamedTuple):
    """A box and its new size. Only the wanted part comes out right, and only the pixels behind that part need to be."""

    top: Any
    left: Any
    height: Any
    width: Any
    new_height: Any
    new_width: Any
    wanted_top: Any
    wanted_left: Any
    wanted_bottom: Any
    wanted_right: Any
    rows_first: Any  # whether the vertical pass comes first


RESIZING = columns(Resizing)


def resize(images: np.ndarray, rows: np.ndarray, boxes: np.ndarray, method: int) -> np.ndarray:
    """Resize a box of each `images[rows[i]]`. `boxes` is a table of Resizing."""
    size = boxes.item(RESIZING.new_height), boxes.item(RESIZING.new_width)
    out = np.empty((len(rows), images.shape[1], *size), images.dtype)
    dtype = "uint8" if images.itemsize == 1 else "float32"
    if len(rows) > 1:
        filters = _kept_filters(get_ident(), thread_count(), dtype, method, images.shape[2:], size)
    else:  # a photo's box may be larger than the part that was decoded
        filters = _filters(dtype, method, (boxes.item(BOX.height), boxes.item(BOX.width)), size, threads=1, slots=1)
    _kernel(dtype)(whole(len(rows), 16 * out.nbytes), images, rows, boxes, out, method, *filters)
    return out


def _filters(dtype: str, method: int, size: Sides, out_size: Sides, threads: int, slots: int) -> Filters:
    """Room for up to `slots` filters at each thread and axis: what each is for, its starts, and its weights."""
    room = max(int(2 * SUPPORT[method] * max(old, new)) + 2 * new for old, new in zip(size, out_size, strict=True))
    slots = max(1, min(slots, _KEPT_WEIGHTS // room))
    weights = np.empty((threads, 2, slots, room), np.int32 if dtype == "uint8" else np.float32)
    return np.zeros((threads, 2, slots, 4), np.int64), np.empty((threads, 2, slots, max(out_size)), np.int64), weights


@lru_cache(maxsize=64)
def _kept_filters(thread: int, threads: int, dtype: str, method: int, size: Sides, out_size: Sides) -> Filters:
    """A small image's filters cost as much as its pixels, and few sizes of box occur. Each thread keeps its own."""
    return _filters(dtype, method, size, out_size, threads, max(size) + 1)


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
def _taps(size: int, out_size: int, first: int, end: int, method: int, unit: Any, starts: Any, weights: Any) -> int:
    """For outputs first..end along one axis, write the first pixel that each reads, and weights that sum to `unit`.

    All get the number of taps that is returned, some of weight zero, so that the blending loop never mispredicts.
    """
    scale = size / out_size
    if method >= PIL_NEAREST:
        place = scale * 0.5
        for o in range(end):
            if o >= first:
                centre = np.float32(o + (0.5 if method == TORCH_NEAREST_EXACT else 0.0))
                nearest = int(place) if method == PIL_NEAREST else int(centre * np.float32(scale))
                starts[o - first], weights[o - first] = min(nearest, size - 1), unit
            place += scale
        return 1
    stretch = 1.0 if method == ALIASED_BILINEAR else max(scale, 1.0)
    support, shrink = SUPPORT[method] * stretch, 1.0 / stretch
    taps = stop = 0
    for o in range(first, end):
        starts[o - first] = max(int((o + 0.5) * scale - support + 0.5), 0)
        stop = min(int((o + 0.5) * scale + support + 0.5), size)
        taps = max(taps, stop - starts[o - first])
    exact = np.empty(taps)
    for o in range(first, end):
        start = starts[o - first] = min(starts[o - first], stop - taps)
        total = 0.0
        for k in range(taps):
            exact[k] = _weight((start + k - (o + 0.5) * scale + 0.5) * shrink, method)
            total += exact[k]
        share = unit / total
        for k in range(taps):
            weights[(o - first) * taps + k] = exact[k] * share if unit == 1 else np.rint(exact[k] * share)
    return taps


@register_jitable(inline="always")
def _filter(
    kept: Any, starts: Any, weights: Any, axis: int, box: Any, out_size: int, method: int, unit: Any
) -> tuple[int, int]:
    """The slot that holds a box's filter along one axis, made now if need be, and the filter's taps."""
    size, first, end = box
    slot = size % kept.shape[1]
    if kept[axis, slot, 0] != size or kept[axis, slot, 1] != first or kept[axis, slot, 2] != end:
        kept[axis, slot, 0] = 0  # a fork may catch it half made
        taps = _taps(size, out_size, first, end, method, unit, starts[axis, slot], weights[axis, slot])
        kept[axis, slot, 3], kept[axis, slot, 2], kept[axis, slot, 1], kept[axis, slot, 0] = taps, end, first, size
    return slot, kept[axis, slot, 3]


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

    def kernel(
        part: Part, images: Any, rows: Any, boxes: Any, out: Any, method: int, keys: Any, firsts: Any, weights_of: Any
    ) -> None:
        kept, starts, filters = keys[part[THREAD]], firsts[part[THREAD]], weights_of[part[THREAD]]
        channels, out_height, out_width = out.shape[1:]
        packed = images.strides[3] == channels * item and images.strides[1] == item
        scratch, out_end = np.empty(0, np.uint8), address_of(out) + part[END] * out.strides[0]
        for i in samples(part):
            y_axis = boxes[i, BOX.height], boxes[i, RESIZING.wanted_top], boxes[i, RESIZING.wanted_bottom]
            x_axis = boxes[i, BOX.width], boxes[i, RESIZING.wanted_left], boxes[i, RESIZING.wanted_right]
            y_slot, y_taps = _filter(kept, starts, filters, 0, y_axis, out_height, method, unit)
            x_slot, x_taps = _filter(kept, starts, filters, 1, x_axis, out_width, method, unit)
            y_starts, x_starts = starts[0, y_slot], starts[1, x_slot]
            y_weights = address_of(filters) + y_slot * filters.strides[1]
            x_weights = address_of(filters) + filters.strides[0] + x_slot * filters.strides[1]
            new_height, new_width = y_axis[2] - y_axis[1], x_axis[2] - x_axis[1]
            y0, x0 = y_starts[0], x_starts[0]
            height, width = y_starts[new_height - 1] + y_taps - y0, x_starts[new_width - 1] + x_taps - x0
            ahead, pace = plan_fetching(images, rows, boxes, i, channels * new_height)
            src = address_of(images) + rows[i] * images.strides[0]
            src_end = src + (channels - 1) * images.strides[1] + (images.shape[2] - 1) * images.strides[2]
            src += (boxes[i, BOX.top] + y0) * images.strides[2] + (boxes[i, BOX.left] + x0) * images.strides[3]

            # Lines are an odd number of vectors long, so that a column does not fall into one cache set.
            line = (width * channels // LANES + 1 | 1) * vector
            new_line = (new_width * channels // LANES + 1 | 1) * vector
            rows_first = boxes[i, RESIZING.rows_first]
            height = new_height if rows_first else height
            needed = 2 * LANES * line + (height + 2 * LANES) * new_line + (y_taps + 1) * vector + 64
            if len(scratch) < needed:
                scratch = np.empty(needed, np.uint8)
            strip = address_of(scratch) + 63 & -64
            old_columns = strip + LANES * line
            new_columns = old_columns + LANES * line
            ends = new_columns + LANES * new_line
            narrowed = ends + (y_taps + 1) * vector
            x_apart, c_apart = (channels * vector, vector) if packed else (vector, width * vector)
            run, src_line = width * item * (channels if packed else 1), images.strides[2]
            for top in range(0, height, LANES):
                for y in range(top, min(top + LANES, height)):
                    for c in range(1 if packed else channels):
                        start = src + (y_starts[y] - y0 if rows_first else y) * src_line + c * images.strides[1]
                        to, weights = strip + (y - top) * line + c * run, y_weights + 4 * y * y_taps
                        if rows_first:
                            spare = 0 if src_line > 0 and start + (y_taps - 1) * src_line + vector <= src_end else ends
                            _blend_run(dtype, item, start, src_line, weights, y_taps, to, run, spare)
                        else:
                            copy_bytes(start, to, run)
                for x in range(0, width * channels, TILE):
                    transpose_tile(dtype, strip + x * item, line, old_columns + x * vector, vector)
                for c in range(channels):
                    for x in range(new_width):
                        start = old_columns + (x_starts[x] - x0) * x_apart + c * c_apart
                        weights = x_weights + 4 * x * x_taps
                        blend_rows(dtype, start, x_apart, weights, x_taps, new_columns + (c * new_width + x) * vector)
                for x in range(0, new_width * channels, LANES):
                    for y in range(0, min(LANES, height - top), TILE):
                        to = narrowed + (top + y) * new_line + x * item
                        transpose_tile(dtype, new_columns + x * vector + y * item, vector, to, new_line)

            dst = address_of(out) + i * out.strides[0] + y_axis[1] * out.strides[2] + x_axis[1] * item
            run = new_width * item
            for c in range(channels):
                plane, to = narrowed + c * run, dst + c * out.strides[1]
                if rows_first:
                    for y in range(new_height):
                        ahead = fetch(ahead, pace)
                        copy_bytes(plane + y * new_line, to + y * out.strides[2], run)
                    continue
                # What a short row overshoots into is written later, and by this thread.
                spare = 0 if run >= vector or to + new_height * out.strides[2] + vector <= out_end else ends
                plane, weights = plane - y0 * new_line, y_weights
                if y_taps == 2 and not spare:  # apart, so that the commonest loop is compiled without the others' tests
                    for start in y_starts[:new_height]:
                        ahead = fetch(ahead, pace)
                        _blend_run(dtype, item, plane + start * new_line, new_line, weights, 2, to, run, 0)
                        to, weights = to + out.strides[2], weights + 8
                    continue
                for start in y_starts[:new_height]:
                    ahead = fetch(ahead, pace)
                    _blend_run(dtype, item, plane + start * new_line, new_line, weights, y_taps, to, run, spare)
                    to, weights = to + out.strides[2], weights + 4 * y_taps

    integer = types.int64
    signature = PART, images_type(dtype, readonly=True), integer[::1], integer[:, ::1], images_type(dtype), integer
    filters = tuple(types.Array(kind, 4, "C") for kind in (integer, integer, typeof(unit)))
    return parallel(kernel, signature + filters, dtype)
