"""Affine warps. Which pixel is nearest depends on rounding, so each back end's own arithmetic is followed."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from loaderbench.jit.compiler import compiled
from loaderbench.jit.simd import address_of, clamp, copy_bytes, lesser
from loaderbench.jit.work_queue import Part, parallel, samples
from loaderbench.transforms.stage import columns

f32, i32, u32, u64 = np.float32, np.int32, np.uint32, np.uint64
MOST_PIXELS = 2**31 - 1  # of an image with its frame, since pixels are counted in 32 bits
_FLOAT32_SIDE = 4096  # up to here, float32 holds a place to a sixteenth of a level


class Warping(NamedTuple):
    """The output pixel (x, y) comes from (a x + b y + c, d x + e y + f). Unless it `moves`, the image is copied."""

    a: Any
    b: Any
    c: Any
    d: Any
    e: Any
    f: Any
    moves: Any
    new_height: Any
    new_width: Any


WARPING = columns(Warping)


@register_jitable(forceinline=True)
def _warping(row: Any) -> Warping:
    a, b, c, d, e, f, moves, new_height, new_width = row
    return Warping(a, b, c, d, e, f, moves, new_height, new_width)


@compiled
def _fixed(value: float) -> int:
    return math.floor(value * 65536.0 + 0.5)


@compiled
def _pixel(a: int, b: int, c: int, x: Any, y: Any) -> Any:
    """The whole part of a x + b y + c. NumPy's functions stay in 32 bits, where Numba's operators would take 64."""
    return u32(np.right_shift(np.add(np.add(np.multiply(i32(a), x), np.multiply(i32(b), y)), i32(c)), i32(16)))


@register_jitable
def _fits_fixed_point(m: Warping, height: int, width: int) -> bool:
    """Whether the output's corners come from places that 16 bits can hold."""
    for x, y in ((0, 0), (width, 0), (0, height), (width, height)):
        if not (abs(x * m.a + y * m.b + m.c) < 32768 and abs(x * m.d + y * m.e + m.f) < 32768):
            return False
    return True


@compiled
def _pil_nearest_far(m: Warping, height: int, width: int, picks: Any) -> None:
    first_across = m.c + m.b * 0.5 + m.a * 0.5
    first_down = m.f + m.e * 0.5 + m.d * 0.5
    for y in range(picks.shape[0]):
        across = first_across
        down = first_down
        for x in range(picks.shape[1]):
            inside = 0 <= across < width and 0 <= down < height
            picks[y, x] = int(down) * width + int(across) if inside else height * width
            across += m.a
            down += m.d
        first_across += m.b
        first_down += m.e


@compiled
def _pil_nearest(m: Warping, height: int, width: int, grid: Any, picks: Any) -> None:
    """Pillow steps through the source in 16.16 fixed point, or in doubles if that overflows or nothing turns."""
    outside = height * width
    if m.b == 0 and m.d == 0:
        columns, place = np.empty(picks.shape[1], np.int32), m.c + m.a * 0.5
        for x in range(len(columns)):
            columns[x] = int(place) if 0 <= place < width else -1
            place += m.a
        place = m.f + m.e * 0.5
        for y in range(picks.shape[0]):
            for x in range(len(columns)):
                picks[y, x] = int(place) * width + columns[x] if (columns[x] >= 0) & (0 <= place < height) else outside
            place += m.e
        return
    if not _fits_fixed_point(m, picks.shape[0], picks.shape[1]):
        _pil_nearest_far(m, height, width, picks)
        return
    a, b, c = _fixed(m.a), _fixed(m.b), _fixed(m.c + m.a * 0.5 + m.b * 0.5)
    d, e, f = _fixed(m.d), _fixed(m.e), _fixed(m.f + m.d * 0.5 + m.e * 0.5)
    flat = picks.ravel()
    for k in range(len(flat)):  # one long loop, since much of a short row would be left over from the vectors
        column, row = _pixel(a, b, c, grid[0, k], grid[1, k]), _pixel(d, e, f, grid[0, k], grid[1, k])
        pick = np.add(np.multiply(row, u32(width)), column)
        flat[k] = pick if (column < u32(width)) & (row < u32(height)) else u32(outside)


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
def _pack(planes: Any, words: Any, frame: int) -> None:
    """Put uint8 channels side by side in one word a pixel, inside a frame.

    Gathering is what a warp costs, and this makes it once a pixel instead of once a channel.
    """
    channels, height, width = planes.shape
    a, b, c, d = planes[0], planes[min(1, channels - 1)], planes[min(2, channels - 1)], planes[channels - 1]
    for y in range(height):
        at = u64((y + frame) * (width + 2 * frame) + frame)
        for x in range(width):
            rest = u32(b[y, x]) << 8 | u32(c[y, x]) << 16 | u32(d[y, x]) << 24
            words[at + u64(x)] = a[y, x] | rest if planes.itemsize == 1 else a[y, x]


@parallel
def warp_nearest(part: Part, images: Any, matrices: Any, out: Any, fill: Any, pil: bool) -> None:
    """Warp contiguous images by a table of Warping. Float images, and their fill, come as uint32 bits."""
    count, channels, height, width = images.shape
    outside, together = height * width, channels if images.itemsize == 1 else 1
    picks = np.empty(out.shape[2:], np.uint32)
    xs, ys = np.empty(picks.shape, np.float32), np.empty(picks.shape, np.float32)
    words = np.empty(outside + 1, np.uint32)  # the fill stands after the last pixel, so gathering needs no test
    targets, flat, picked = out.reshape(count, channels, -1), picks.ravel(), np.empty(picks.size, np.uint32)
    grid = np.empty((2, picks.size), np.int32)  # each output pixel's column and row
    for y in range(picks.shape[0] if pil else 0):
        for x in range(picks.shape[1]):
            grid[0, u64(y * picks.shape[1] + x)], grid[1, u64(y * picks.shape[1] + x)] = x, y
    for i in samples(part):
        m = _warping(matrices[i])
        if not m.moves:
            copy_bytes(address_of(images[i]), address_of(out[i]), images[i].nbytes)
            continue
        if pil:
            _pil_nearest(m, height, width, grid, picks)
        else:
            _torch_places(m.a, m.b, m.c, width, xs)
            _torch_places(m.d, m.e, m.f, height, ys)
            for y in range(picks.shape[0]):
                for x in range(picks.shape[1]):
                    column, row = np.rint(xs[y, x]), np.rint(ys[y, x])
                    inside = (column >= 0) & (column < f32(width)) & (row >= 0) & (row < f32(height))
                    picks[y, x] = i32(row) * width + i32(column) if inside else outside
        for first in range(0, channels, together):
            _pack(images[i, first : first + together], words, 0)
            words[outside] = 0
            for c in range(together):
                words[outside] |= fill[first + c] << 8 * c
            for k in range(len(flat)):
                picked[k] = words[flat[k]]
            for c in range(together):
                target, shift = targets[i, first + c], u32(8 * c)
                for k in range(len(flat)):
                    target[k] = picked[k] >> shift


@compiled
def _level(word: Any, shift: Any, whole: bool) -> Any:
    return f32(i32(u32(word) >> shift & u32(255))) if whole else u32(word).view(np.float32)


@compiled
def _pil_bilinear_far(m: Warping, height: int, width: int, corners: Any, places: Any) -> None:
    """For a large image, find each pixel's upper left neighbour and its distance from it again, in doubles."""
    for y in range(places.shape[1]):
        for x in range(places.shape[2]):
            u = clamp(m.a * (x + 0.5) + m.b * (y + 0.5) + m.c - 0.5, -1.0, width - 0.5)
            v = clamp(m.d * (x + 0.5) + m.e * (y + 0.5) + m.f - 0.5, -1.0, height - 0.5)
            corners[y * places.shape[2] + x] = (math.floor(v) + 1) * (width + 2) + math.floor(u) + 1
            places[0, y, x] = u - math.floor(u)
            places[1, y, x] = v - math.floor(v)


@parallel
def warp_bilinear(part: Part, images: Any, matrices: Any, out: Any, fill: Any, pil: bool, masked: bool) -> None:
    """As `warp_nearest`, but `out` and `fill` are numbers, not bits.

    Pillow repeats the edge and cuts hard to the fill; torch fades to zero, then to the fill. The image gets a frame one
    pixel wide, so that all four neighbours always exist.
    """
    count, channels, height, width = images.shape
    out_height, out_width = out.shape[2:]
    whole, pixels, below = images.itemsize == 1, out_height * out_width, u32(width + 2)
    framed, near = np.zeros((height + 2, width + 2), np.uint32), np.empty((4, pixels), np.uint32)
    places, corners = np.empty((3, out_height, out_width), np.float32), np.empty(pixels, np.uint32)
    words, targets, together = framed.ravel(), out.reshape(count, channels, -1), channels if whole else 1
    xs, ys, covers = places[0].ravel(), places[1].ravel(), places[2].ravel()
    rounding = f32(0.0 if not whole else 1e-4 if pil else 0.5)
    for i in samples(part):
        m = _warping(matrices[i])
        if not m.moves:
            copy_bytes(address_of(images[i]), address_of(out[i]), images[i].nbytes)
            continue
        if pil:
            for y in range(out_height):
                for x in range(out_width):
                    across = m.a * (i32(x) + 0.5) + m.b * (y + 0.5) + m.c
                    down = m.d * (i32(x) + 0.5) + m.e * (y + 0.5) + m.f
                    places[0, y, x], places[1, y, x] = across - 0.5, down - 0.5
                    places[2, y, x] = (across >= 0) & (across < width) & (down >= 0) & (down < height)
        else:
            _torch_places(m.a, m.b, m.c, width, places[0])
            _torch_places(m.d, m.e, m.f, height, places[1])
        for k in range(pixels):
            u, v = clamp(xs[k], f32(-1), f32(width)), clamp(ys[k], f32(-1), f32(height))
            column, row = lesser(np.floor(u), f32(width - 1)), lesser(np.floor(v), f32(height - 1))
            corners[k] = (i32(row) + 1) * below + i32(column) + 1
            xs[k], ys[k] = u - column, v - row
            if not pil:
                inward = lesser(lesser(u + f32(1), f32(width) - u), f32(1))
                covers[k] = inward * lesser(lesser(v + f32(1), f32(height) - v), f32(1)) if masked else f32(1)
        if pil and max(height, width) > _FLOAT32_SIDE:
            _pil_bilinear_far(m, height, width, corners, places)
        for first in range(0, channels, together):
            _pack(images[i, first : first + together], words, 1)
            if pil:
                for y in range(1, height + 1):
                    framed[y, 0], framed[y, width + 1] = framed[y, 1], framed[y, width]
                for x in range(width + 2):
                    framed[0, x], framed[height + 1, x] = framed[1, x], framed[height, x]
            for k in range(pixels):
                at = corners[k]
                near[0, k], near[1, k] = words[at], words[at + u32(1)]
                near[2, k], near[3, k] = words[at + below], words[at + below + u32(1)]
            for c in range(together):
                target, shift, colour = targets[i, first + c], u32(8 * c), f32(fill[first + c])
                for k in range(pixels):
                    upper, lower = _level(near[0, k], shift, whole), _level(near[2, k], shift, whole)
                    upper += (_level(near[1, k], shift, whole) - upper) * xs[k]
                    lower += (_level(near[3, k], shift, whole) - lower) * xs[k]
                    target[k] = (upper + (lower - upper) * ys[k] - colour) * covers[k] + colour + rounding
