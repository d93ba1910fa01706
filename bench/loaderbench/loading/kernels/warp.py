"""Affine warps. Which pixel is nearest depends on rounding, so each back end's own arithmetic is followed."""

import math
from typing import Any

import numpy as np

from loaderbench.jit import compiled

f32, i32 = np.float32, np.int32


@compiled
def _fixed(value: float) -> int:
    return math.floor(value * 65536.0 + 0.5)


@compiled
def _pil_nearest(m: Any, height: int, width: int, picks: Any) -> None:
    """Pillow steps through the source in 16.16 fixed point, or in doubles when the warp only scales and shifts."""
    outside = height * width
    if m[1] == 0 and m[3] == 0:
        columns, place = np.empty(picks.shape[1], np.int32), m[2] + m[0] * 0.5
        for x in range(len(columns)):
            columns[x] = int(place) if 0 <= place < width else -1
            place += m[0]
        place = m[5] + m[4] * 0.5
        for y in range(picks.shape[0]):
            for x in range(len(columns)):
                picks[y, x] = int(place) * width + columns[x] if (columns[x] >= 0) & (0 <= place < height) else outside
            place += m[4]
        return
    x_step, y_step = _fixed(m[0]), _fixed(m[3])
    for y in range(picks.shape[0]):
        x_start = _fixed(m[2] + m[0] * 0.5 + m[1] * 0.5) + y * _fixed(m[1])
        y_start = _fixed(m[5] + m[3] * 0.5 + m[4] * 0.5) + y * _fixed(m[4])
        for x in range(picks.shape[1]):
            column, row = (x_start + x * x_step) >> 16, (y_start + x * y_step) >> 16
            inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
            picks[y, x] = row * width + column if inside else outside


@compiled
def _torch_places(a: float, b: float, c: float, size: int, places: Any) -> None:
    """One coordinate of each output pixel, rounded as torchvision's grid and `grid_sample` round it."""
    half = f32(0.5 * size)
    per_x, per_y, start = f32(a) / half, np.float64(f32(b) / half), f32(c) / half
    height, width = places.shape
    for y in range(height):
        down = (y + 0.5 - height * 0.5) * per_y
        for x in range(width):
            grid = f32((f32(i32(x)) + f32(0.5 - width * 0.5)) * per_x + down) + start
            places[y, x] = np.float64(grid + f32(1)) * half - 0.5


@compiled
def warp_nearest(images: Any, matrices: Any, out: Any, fill: Any, pil: bool) -> None:
    """Warp contiguous images by the inverse matrices in the first six columns. A zero in column 6 means "copy"."""
    count, channels, height, width = images.shape
    outside = height * width
    picks = np.empty(out.shape[2:], np.uint32)
    xs, ys = np.empty(picks.shape, np.float32), np.empty(picks.shape, np.float32)
    plane = np.empty(outside + 1, images.dtype)  # the fill stands after the last pixel, so gathering needs no test
    sources, targets, flat = images.reshape(count, channels, -1), out.reshape(count, channels, -1), picks.ravel()
    for i in range(count):
        m = matrices[i]
        if m[6] == 0:
            for c in range(channels):
                for k in range(outside):
                    targets[i, c, k] = sources[i, c, k]
            continue
        if pil:
            _pil_nearest(m, height, width, picks)
        else:
            _torch_places(m[0], m[1], m[2], width, xs)
            _torch_places(m[3], m[4], m[5], height, ys)
            for y in range(picks.shape[0]):
                for x in range(picks.shape[1]):
                    column, row = np.rint(xs[y, x]), np.rint(ys[y, x])
                    inside = (column >= 0) & (column < f32(width)) & (row >= 0) & (row < f32(height))
                    picks[y, x] = i32(row) * width + i32(column) if inside else outside
        for c in range(channels):
            for k in range(outside):
                plane[k] = sources[i, c, k]
            plane[outside] = fill[c]
            for k in range(len(flat)):
                targets[i, c, k] = plane[flat[k]]


@compiled
def warp_bilinear(images: Any, matrices: Any, out: Any, fill: Any, pil: bool, masked: bool) -> None:
    """As `warp_nearest`. Pillow repeats the edge and cuts hard to the fill; torch fades to zero, then to the fill.

    The image gets a frame one pixel wide, so that all four neighbours always exist.
    """
    count, channels, height, width = images.shape
    out_height, out_width = out.shape[2:]
    framed = np.zeros((height + 2, width + 2), np.float32)
    corners, covers = np.empty((out_height, out_width), np.uint32), np.empty((out_height, out_width), np.float32)
    xs, ys = np.empty(covers.shape, np.float32), np.empty(covers.shape, np.float32)
    flat, below, one = framed.ravel(), np.uint32(width + 2), np.uint32(1)
    rounding = f32(0.0 if images.itemsize > 1 else 1e-4 if pil else 0.5)
    for i in range(count):
        m = matrices[i]
        if m[6] == 0:
            for c in range(channels):
                for y in range(height):
                    for x in range(width):
                        out[i, c, y, x] = images[i, c, y, x]
            continue
        if not pil:
            _torch_places(m[0], m[1], m[2], width, xs)
            _torch_places(m[3], m[4], m[5], height, ys)
        m0, m1, m2, m3, m4, m5 = m[0], m[1], m[2], m[3], m[4], m[5]
        for y in range(out_height):
            if pil:
                for x in range(out_width):
                    across, down = m0 * (x + 0.5) + m1 * (y + 0.5) + m2, m3 * (x + 0.5) + m4 * (y + 0.5) + m5
                    covers[y, x] = (across >= 0) & (across < width) & (down >= 0) & (down < height)
                    xs[y, x], ys[y, x] = across - 0.5, down - 0.5
            for x in range(out_width):
                u, v = min(max(xs[y, x], f32(-1)), f32(width)), min(max(ys[y, x], f32(-1)), f32(height))
                column, row = min(np.floor(u), f32(width - 1)), min(np.floor(v), f32(height - 1))
                corners[y, x] = (i32(row) + 1) * below + i32(column) + 1
                xs[y, x], ys[y, x] = u - column, v - row
                if not pil:
                    cover = min(min(u + f32(1), f32(width) - u), f32(1)) * min(min(v + f32(1), f32(height) - v), f32(1))
                    covers[y, x] = cover if masked else f32(1)
        for c in range(channels):
            for y in range(height):
                for x in range(width):
                    framed[y + 1, x + 1] = images[i, c, y, x]
            if pil:
                for y in range(1, height + 1):
                    framed[y, 0], framed[y, width + 1] = framed[y, 1], framed[y, width]
                for x in range(width + 2):
                    framed[0, x], framed[height + 1, x] = framed[1, x], framed[height, x]
            colour = f32(fill[c])
            for y in range(out_height):
                for x in range(out_width):
                    at, u = corners[y, x], xs[y, x]
                    upper = flat[at] + (flat[at + one] - flat[at]) * u
                    lower = flat[at + below] + (flat[at + below + one] - flat[at + below]) * u
                    out[i, c, y, x] = (upper + (lower - upper) * ys[y, x] - colour) * covers[y, x] + colour + rounding
