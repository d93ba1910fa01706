"""The fused kernel: gather, pad, crop, flip, normalise, erase, mix and convert, in one pass over the output.

It checks no bounds: rows are checked on the host, and every coordinate is brought inside its image. The table, the
constants and the codes for borders and erasing are those of `kernel_arguments.py`.
"""

from typing import Any

import triton
import triton.language as tl

_PIXELS = 256  # a program


def launch(
    images: Any, table: Any, first: int, out: Any, arguments: Any, constants: tuple[Any, Any, Any], blend: Any
) -> None:
    """Fill `out` from the lines of `table` that start at `first`."""
    count, channels, height, width = out.shape
    make_batch[(count * -(-height * width // _PIXELS),)](
        images,
        table,
        out,
        *constants,
        first,
        count,
        *images.shape[2:],
        *images.stride(),
        height,
        width,
        *(blend or (0, 0, 0, 0, 1.0, 0.0)),
        channels,
        1 if channels == 1 else 4,
        arguments.border,
        arguments.erasing,
        blend is not None,
        arguments.channels_last,
        _PIXELS,
    )


@triton.jit
def _extend(at, size, border: tl.constexpr):  # type: ignore[no-untyped-def]
    """The pixel that stands at a place which may be outside the image."""
    if border >= 2:
        period = tl.maximum(2 * size - 2 * (3 - border), 1)
        at = (at % period + period) % period
        at = tl.where(at < size, at, period - at - (border - 2))
    return tl.minimum(tl.maximum(at, 0), size - 1)


@triton.jit
def _pixels(  # type: ignore[no-untyped-def]
    images, line, numbers, quantiles, jumps, y, x, c, wanted,
    height, width, to_image, to_channel, to_row, to_column, out_height, out_width,
    channels: tl.constexpr, border: tl.constexpr, erasing: tl.constexpr,
):  # fmt: skip
    """One sample's results in float32, for a column of places (y, x) and a row of channels."""
    row = tl.load(line + 1).to(tl.int32) + tl.where(tl.load(line + 3) != 0, out_height - 1 - y, y)
    column = tl.load(line + 2).to(tl.int32) + tl.where(tl.load(line + 4) != 0, out_width - 1 - x, x)
    place = _extend(row, height, border).to(tl.int64) * to_row + _extend(column, width, border).to(tl.int64) * to_column
    image = images + tl.load(line) * to_image
    value = tl.load(image + (place + c.to(tl.int64) * to_channel), mask=wanted, other=0).to(tl.float32)
    own = numbers + tl.minimum(c, channels - 1)
    if border == 0:
        value = tl.where((row >= 0) & (row < height) & (column >= 0) & (column < width), value, tl.load(own))
    value = value * tl.load(own + channels) + tl.load(own + 2 * channels)
    if erasing != 0:
        down, across = y - tl.load(line + 5), x - tl.load(line + 6)
        tall, wide = tl.load(line + 7), tl.load(line + 8)
        erased = wanted & (down >= 0) & (down < tall) & (across >= 0) & (across < wide)
        if erasing == 1:
            value = tl.where(erased, tl.load(own + 3 * channels), value)
        else:
            jump = jumps + 2 * ((c * tall + down) * wide + across)
            state = tl.load(line + 9) * tl.load(jump, mask=erased, other=0) + tl.load(jump + 1, mask=erased, other=0)
            value = tl.where(erased, tl.load(quantiles + ((state >> 48) & 0xFFFF)), value)
        value = value * tl.load(own + 4 * channels) + tl.load(own + 5 * channels)
    return value


# Triton would compile anew whenever one of these became 1 or a multiple of 16, in the middle of training.
_VARYING = (
    *("first", "count", "height", "width", "to_image", "to_channel", "to_row", "to_column"),
    *("out_height", "out_width", "top", "left", "bottom", "right"),
)


@triton.jit(do_not_specialize=_VARYING)
def make_batch(  # type: ignore[no-untyped-def]
    images, table, out, numbers, quantiles, jumps, first, count,
    height, width, to_image, to_channel, to_row, to_column, out_height, out_width,
    top, left, bottom, right, own, other,
    channels: tl.constexpr, lanes: tl.constexpr, border: tl.constexpr, erasing: tl.constexpr,
    mixing: tl.constexpr, channels_last: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    area = out_height * out_width
    blocks = (area + block - 1) // block
    sample = tl.program_id(0) // blocks
    pixel = (tl.program_id(0) % blocks * block + tl.arange(0, block))[:, None]
    c = tl.arange(0, lanes)[None, :]
    y, x = pixel // out_width, pixel % out_width
    wanted = (pixel < area) & (c < channels)
    columns: tl.constexpr = 5 if erasing == 0 else 10

    value = _pixels(
        images, table + (first + sample) * columns, numbers, quantiles, jumps, y, x, c, wanted,
        height, width, to_image, to_channel, to_row, to_column, out_height, out_width, channels, border, erasing,
    )  # fmt: skip
    if mixing:
        boxed = wanted & (y >= top) & (y < bottom) & (x >= left) & (x < right)
        before = _pixels(
            images, table + (first + (sample + count - 1) % count) * columns, numbers, quantiles, jumps, y, x, c, boxed,
            height, width, to_image, to_channel, to_row, to_column, out_height, out_width, channels, border, erasing,
        )  # fmt: skip
        value = tl.where(boxed, before * other + value * own, value)

    if out.dtype.element_ty == tl.bfloat16:  # rounded by hand, since GPUs before sm_80 have no instruction for it
        bits = value.to(tl.int32, bitcast=True)
        result = ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).to(tl.int16).to(tl.bfloat16, bitcast=True)
    else:
        result = value.to(out.dtype.element_ty)
    place = pixel.to(tl.int64) * channels + c if channels_last else c.to(tl.int64) * area + pixel
    tl.store(out + sample.to(tl.int64) * area * channels + place, result, mask=wanted)
