"""Resize and RandomResizedCrop."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import PIL

from loaderbench.loading.kernels.resize import SUPPORT, resize
from loaderbench.loading.randomness import Draws
from loaderbench.loading.transforms.boxes import random_boxes
from loaderbench.loading.transforms.stage import Size, Stage, table

# From release 13, Pillow resizes vertically first where the height shrinks much more than the width. Each pass rounds
# and clips, so the order shows in the pixels.
_PILLOW_CHOOSES_ORDER = int(PIL.__version__.partition(".")[0]) >= 13


@dataclass(frozen=True)
class Resize(Stage):
    """The parameters are the kernel's boxes."""

    pil: bool
    method: int
    size: tuple[int, ...]  # height and width, or the shorter side, or nothing but max_size
    max_size: int | None = None
    gathers = True

    def box(self, draws: Draws, height: Size, width: Size) -> Any:
        return 0, 0, height, width

    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[np.ndarray, Size, Size]:
        size = self.size if len(self.size) == 2 else self._keeping_shape(height, width)
        if np.min(size) < 1:
            raise ValueError(f"Resizing to {self.size or self.max_size} leaves no pixels on one side. Ask for more.")
        top, left, height, width = self.box(draws, height, width)
        shrinks = height - size[0]
        rows_first = (shrinks > 0) & (shrinks > 2 * (width - size[1])) & self.pil & _PILLOW_CHOOSES_ORDER
        return table(len(draws), top, left, height, width, *size, 0, 0, *size, rows_first), size[0], size[1]

    def _keeping_shape(self, height: Size, width: Size) -> tuple[Size, Size]:
        short, long = np.minimum(height, width), np.maximum(height, width)
        if self.size:
            short, long = self.size[0], self.size[0] * long // short
        if self.max_size is not None:
            capped = (long > self.max_size) | (not self.size)
            short, long = np.where(capped, self.max_size * short // long, short), np.where(capped, self.max_size, long)
        return np.where(width <= height, long, short), np.where(width <= height, short, long)

    def reads(self, boxes: np.ndarray, height: Size, width: Size) -> np.ndarray:
        """The box (top, left, bottom, right) of each image that the wanted part of the result depends on."""
        corner, sides = boxes[:, :2], boxes[:, 2:4]
        scale = sides / boxes[:, 4:6]
        reach = SUPPORT[self.method] * np.maximum(scale, 1) + 1
        start = np.maximum(boxes[:, 6:8] * scale - reach, 0).astype(np.int64)
        end = np.minimum(np.ceil(boxes[:, 8:10] * scale + reach), sides).astype(np.int64)
        return np.hstack([corner + start, corner + end])

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), images.shape[1], parameters.item(4), parameters.item(5)), images.dtype)
        resize(images, rows, parameters, out, self.method)
        return out


@dataclass(frozen=True, kw_only=True)
class ResizedCrop(Resize):
    stream: int
    scale: tuple[float, float]
    ratio: tuple[float, float]

    def box(self, draws: Draws, height: Size, width: Size) -> Any:
        boxes, found = random_boxes(draws, self.stream, height, width, self.scale, self.ratio, erasing=False)
        if found.all():
            return boxes
        narrowest, widest = min(self.ratio), max(self.ratio)
        tall = np.maximum(np.where(width / height < narrowest, np.rint(width / narrowest), height), 1)
        wide = np.maximum(np.where(width / height > widest, np.rint(height * widest), width), 1)
        return np.where(found, boxes, table(len(draws), (height - tall) // 2, (width - wide) // 2, tall, wide).T)
