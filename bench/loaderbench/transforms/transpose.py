"""Gathering images that are stored column by column, as SVHN and STL10 are."""

from typing import Any

import numpy as np

from loaderbench.jit.compiler import compiled
from loaderbench.jit.simd import LANES, TILE, address_of, copy_bytes, transpose_tile


def gather_columns(images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`images[rows]` for uint8 images whose columns are contiguous, with contiguous rows instead."""
    _, channels, height, width = images.shape
    tall, wide = -(-height // TILE) * TILE, -(-width // LANES) * LANES
    out = np.empty((len(rows), channels, tall, wide), np.uint8)
    _gather_columns(images, rows, out, np.empty((wide, tall), np.uint8))
    return out[..., :height, :width]


@compiled
def _gather_columns(images: Any, rows: Any, out: Any, columns: Any) -> None:
    count, channels, tall, wide = out.shape
    for i in range(count):
        for c in range(channels):
            src = address_of(images) + rows[i] * images.strides[0] + c * images.strides[1]
            dst = address_of(out) + (i * channels + c) * tall * wide
            for x in range(images.shape[3]):
                copy_bytes(src + x * images.strides[3], address_of(columns) + x * tall, images.shape[2])
            for x in range(0, wide, LANES):
                for y in range(0, tall, TILE):
                    transpose_tile("uint8", address_of(columns) + x * tall + y, tall, dst + y * wide + x, wide)
