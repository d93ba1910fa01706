"""Brightness, contrast, saturation, hue and graying, in place, on uint8 or on float32 in 0..1."""

from typing import Any

import numpy as np

from loaderbench.jit.compiler import compiled
from loaderbench.jit.simd import clamp, greater, lesser
from loaderbench.jit.work_queue import Part, shared_out

NOTHING, BRIGHTNESS, CONTRAST, SATURATION, HUE, GRAY = range(6)
f32, i32 = np.float32, np.int32


@compiled
def blend(base: Any, value: Any, factor: Any, top: Any, rounding: Any) -> Any:
    """Storing the result in uint8 truncates it. A `rounding` of a half makes that the nearest level."""
    return clamp(base + rounding + factor * (f32(value) - base), f32(0), top)


@compiled
def _luma(r: Any, g: Any, b: Any, pil: bool, whole: bool) -> Any:
    if pil:  # exact in float32: the sum stays under 2**24
        return np.floor((f32(r) * f32(19595) + f32(g) * f32(38470) + f32(b) * f32(7471) + f32(32768)) * f32(2.0**-16))
    luma = f32(r) * f32(0.2989) + f32(g) * f32(0.587) + f32(b) * f32(0.114)
    return np.floor(luma) if whole else luma


@compiled
def _channel(sixths: Any, value: Any, chroma: Any) -> Any:
    """One channel of an HSV colour, with no branch on the sector."""
    sixths = sixths - f32(6) if sixths >= f32(6) else sixths
    return value - chroma * clamp(lesser(sixths, f32(4) - sixths), f32(0), f32(1))


@compiled
def _turn_hue_pil(red: Any, green: Any, blue: Any, turn: float) -> None:
    """Pillow keeps hue in 8 bits, and one step of it moves a channel by 6, so its every rounding is repeated here."""
    shift = i32(turn * 255)
    for k in range(len(red)):
        r, g, b = f32(red[k]), f32(green[k]), f32(blue[k])
        value = greater(r, greater(g, b))
        chroma = value - lesser(r, lesser(g, b))
        spread = greater(chroma, f32(1))
        start, plus, minus = (f32(0), b, g) if r == value else (f32(2), r, b) if g == value else (f32(4), g, r)
        hue = f32(np.float64(start) + (value - plus) / spread - (value - minus) / spread) / 6.0 + 1.0
        step = i32(i32(f32(hue - 1.0 if hue >= 1.0 else hue) * 255.0) + shift) & i32(255)
        chroma = value * f32(i32(chroma / greater(value, f32(1)) * 255.0)) * f32(1 / 255)
        sixths = f32(i32(step)) * f32(6 / 255)
        red[k] = _channel(sixths + f32(5), value, chroma) + f32(0.5)
        green[k] = _channel(sixths + f32(3), value, chroma) + f32(0.5)
        blue[k] = _channel(sixths + f32(1), value, chroma) + f32(0.5)


@compiled
def _turn_hue_torch(red: Any, green: Any, blue: Any, turn: float) -> None:
    shift, gain = f32(6 * turn), f32(255.999 / 255 if red.itemsize == 1 else 1)
    top = f32(255 if red.itemsize == 1 else 1)
    for k in range(len(red)):
        r, g, b = f32(red[k]), f32(green[k]), f32(blue[k])
        value = greater(r, greater(g, b))
        chroma = value - lesser(r, lesser(g, b))
        start, plus, minus = (f32(0), g, b) if r == value else (f32(2), b, r) if g == value else (f32(4), r, g)
        sixths = start + (plus - minus) / (chroma if chroma > 0 else f32(1)) + shift
        sixths -= f32(6) * np.floor(sixths * f32(1 / 6))
        red[k] = clamp(_channel(sixths + f32(5), value, chroma), f32(0), top) * gain
        green[k] = clamp(_channel(sixths + f32(3), value, chroma), f32(0), top) * gain
        blue[k] = clamp(_channel(sixths + f32(1), value, chroma), f32(0), top) * gain


@compiled
def to_gray(part: Part, images: Any, out: Any, pil: bool) -> None:
    """N x 3 x pixels, or 4 with alpha, to N x pixels."""
    if shared_out(part):
        return
    whole = images.itemsize == 1
    for i in range(part[0], part[1]):
        red, green, blue, gray = images[i, 0], images[i, 1], images[i, 2], out[i]
        for k in range(len(gray)):
            gray[k] = _luma(red[k], green[k], blue[k], pil, whole)


def _sum(values: Any) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    return total


_total = compiled(_sum, fastmath=True)


@compiled
def adjust_colours(part: Part, images: Any, programs: Any, pil: bool, rounding: float) -> None:
    """Run each image's steps, pairs of (operation, amount). Images are N x C x pixels; a fourth channel is alpha."""
    if shared_out(part):
        return
    _, channels, pixels = images.shape
    whole = images.itemsize == 1
    top, colours = f32(255 if whole else 1), min(channels, 3)
    grays = np.empty(pixels, np.float32)
    for i in range(part[0], part[1]):
        for step in range(programs.shape[1]):
            operation, amount = int(programs[i, step, 0]), programs[i, step, 1]
            if operation == NOTHING or (channels == 1 and operation >= SATURATION):
                continue
            red, green, blue, factor = images[i, 0], images[i, colours // 2], images[i, colours - 1], f32(amount)
            if operation == HUE:
                if pil:
                    _turn_hue_pil(red, green, blue, amount)
                else:
                    _turn_hue_torch(red, green, blue, amount)
                continue
            if operation != BRIGHTNESS:
                for k in range(pixels):
                    grays[k] = f32(red[k]) if channels == 1 else _luma(red[k], green[k], blue[k], pil, whole)
            mean = _total(grays) / pixels if operation == CONTRAST else 0.0
            base = f32(np.floor(mean + 0.5) if pil else mean)
            for c in range(colours):
                plane = images[i, c]
                if operation == GRAY:
                    for k in range(pixels):
                        plane[k] = grays[k]
                elif operation == SATURATION:
                    for k in range(pixels):
                        plane[k] = blend(grays[k], plane[k], factor, top, f32(rounding))
                else:
                    for k in range(pixels):
                        plane[k] = blend(base, plane[k], factor, top, f32(rounding))
