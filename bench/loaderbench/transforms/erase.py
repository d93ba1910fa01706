"""RandomErasing."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from loaderbench.jit.work_queue import whole
from loaderbench.randomness import Draws, derive
from loaderbench.transforms.boxes import random_boxes
from loaderbench.transforms.kernels.erase import erase
from loaderbench.transforms.stage import Size, Stage, table


@dataclass(frozen=True)
class Erase(Stage):
    """The parameters are the kernel's boxes; one that erases nothing has no height."""

    stream: int
    p: float
    scale: tuple[float, float]
    ratio: tuple[float, float]
    value: tuple[float, ...] | None  # None for standard normal noise
    in_place = True

    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[np.ndarray, Size, Size]:
        (top, left, tall, wide), _ = random_boxes(
            draws, self.stream, height, width, self.scale, self.ratio, erasing=True
        )
        chance, seed = draws.uniform(derive(self.stream, 0), 2)
        return table(len(draws), top, left, tall * (chance < self.p), wide, seed * 2.0**53), height, width

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        values = normal_quantiles() if self.value is None else np.array(self.value, images.dtype)
        erase(whole(len(images), images.nbytes), images, parameters, values, self.value is None)
        return images


@cache
def normal_quantiles() -> np.ndarray:
    places = torch.from_numpy((np.arange(2**16) + 0.5) / 2**16)
    return torch.special.ndtri(places).numpy().astype(np.float32)
