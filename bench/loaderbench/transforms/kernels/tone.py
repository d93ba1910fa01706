"""The other colour operations of the augmentation policies, in place, on uint8."""

from typing import Any

import numpy as np

from loaderbench.jit.compiler import compiled
from loaderbench.jit.work_queue import Part, shared_out
from loaderbench.transforms.kernels.colour import NOTHING, blend

SHARPNESS, POSTERIZE, SOLARIZE, AUTOCONTRAST, EQUALIZE = range(1, 6)
f32, u8, u16 = np.float32, np.uint8, np.uint16


@compiled
def _sharpen(plane: Any, width: int, factor: Any, rounding: Any, smooth: Any) -> None:
    """Blend with a 3 x 3 smoothing. The plane is filtered as one long row, and the frame put back afterwards."""
    inner = len(plane) - 2 * width - 2
    up, level, down, result = plane, plane[width:], plane[2 * width :], smooth[width + 1 :]
    for k in range(inner):
        ring = u16(up[k] + up[k + 1] + up[k + 2] + level[k] + level[k + 2] + down[k] + down[k + 1] + down[k + 2])
        result[k] = f32(u16(ring + u16(5) * level[k + 1])) * f32(1 / 13) + f32(0.5)
    for k in range(width, len(plane), width):
        smooth[k - 1], smooth[k] = plane[k - 1], plane[k]
    middle = plane[width + 1 :]
    for k in range(inner):
        middle[k] = blend(f32(result[k]), middle[k], factor, f32(255), rounding)


@compiled
def _stretch(plane: Any, pil: bool, table: Any) -> None:
    low, high = u8(255), u8(0)
    for k in range(len(plane)):
        low, high = min(low, plane[k]), max(high, plane[k])
    if high > low:
        scale = 255.0 / (high - low)
        for level in range(low, high + 1):
            table[level] = min(level * scale - low * scale if pil else (level - np.int64(low)) * scale + 1e-6, 255.0)
        for k in range(len(plane)):
            plane[k] = table[plane[k]]


@compiled
def _equalize(plane: Any, table: Any, counts: Any) -> None:
    counts[:] = 0
    for k in range(len(plane)):
        counts[plane[k]] += 1
    last = 255
    while counts[last] == 0:
        last -= 1
    step = (len(plane) - counts[last]) // 255
    if step:
        below, share = step // 2 + 0.5, 1.0 / step
        for level in range(256):
            table[level] = min(below * share, 255.0)
            below += counts[level]
        for k in range(len(plane)):
            plane[k] = table[plane[k]]


@compiled
def adjust_tones(part: Part, images: Any, width: int, programs: Any, pil: bool, rounding: float) -> None:
    """Run each image's one step (operation, amount). Images are N x C x pixels."""
    if shared_out(part):
        return
    _, channels, pixels = images.shape
    smooth, table, counts = np.empty(pixels, np.uint8), np.empty(256, np.uint8), np.empty(256, np.int64)
    for i in range(part[0], part[1]):
        operation, amount = int(programs[i, 0, 0]), programs[i, 0, 1]
        for c in range(0 if operation == NOTHING else channels):
            plane = images[i, c]
            if operation == SHARPNESS and width > 2 and pixels > 2 * width:
                _sharpen(plane, width, f32(amount), f32(rounding), smooth)
            elif operation == POSTERIZE:
                mask = u8(256 - (256 >> int(amount)))
                for k in range(pixels):
                    plane[k] &= mask
            elif operation == SOLARIZE:
                threshold = u8(np.ceil(amount))
                for k in range(pixels):
                    plane[k] = u8(~plane[k]) if plane[k] >= threshold else plane[k]
            elif operation == AUTOCONTRAST:
                _stretch(plane, pil, table)
            elif operation == EQUALIZE:
                _equalize(plane, table, counts)
