"""Samples of two loaders, side by side."""

import numpy as np
from PIL import Image, ImageOps

PAIRS, _COLUMNS, _TILE, _GAP = 12, 4, 96, 16


def side_by_side(pairs: list[tuple[np.ndarray, np.ndarray]]) -> Image.Image:
    """All the C x H x W images share one scale of brightness, so that a difference in normalisation shows."""
    values = np.concatenate([np.nan_to_num(image.astype(float)).ravel() for pair in pairs for image in pair])
    low, span = values.min(), np.ptp(values) or 1
    width, height = 2 * _TILE + 2 + _GAP, _TILE + _GAP
    sheet = Image.new("RGB", (_COLUMNS * width - _GAP, -(-len(pairs) // _COLUMNS) * height - _GAP), "white")
    for place, pair in enumerate(pairs):
        for side, image in enumerate(pair):
            planes = image[:3] if len(image) >= 3 else image[[0, 0, 0]]
            levels = (np.nan_to_num(planes.astype(float)) - low) * (255 / span)
            tile = Image.fromarray(levels.round().astype(np.uint8).transpose(1, 2, 0))
            corner = place % _COLUMNS * width + side * (_TILE + 2), place // _COLUMNS * height
            sheet.paste(ImageOps.contain(tile, (_TILE, _TILE), Image.Resampling.NEAREST), corner)
    return sheet
