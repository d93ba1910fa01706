"""ColorJitter, Grayscale and RandomGrayscale."""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from loaderbench.loading.kernels.colour import (
    BRIGHTNESS,
    CONTRAST,
    GRAY,
    HUE,
    NOTHING,
    SATURATION,
    adjust_colours,
    to_gray,
)
from loaderbench.loading.kernels.sharing import whole
from loaderbench.loading.randomness import Draws, below, between
from loaderbench.loading.transforms.stage import Size, Stage, table

_ORDERS = np.array(list(permutations(range(4))))


@dataclass(frozen=True)
class Colour(Stage):
    """The parameters are each sample's steps: N x steps x (operation, amount)."""

    pil: bool
    in_place = True

    @abstractmethod
    def steps(self, draws: Draws) -> np.ndarray: ...

    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[np.ndarray, Size, Size]:
        return self.steps(draws), height, width

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        adjust_colours(
            whole(len(images), 8 * images.nbytes), images.reshape(*images.shape[:2], -1), parameters, self.pil
        )
        return images


@dataclass(frozen=True)
class Jitter(Colour):
    stream: int
    ranges: tuple[tuple[float, float] | None, ...]  # brightness, contrast, saturation, hue

    def steps(self, draws: Draws) -> np.ndarray:
        order, *uniforms = draws.uniform(self.stream, 5)
        columns: list[object] = []
        for operation, bounds, uniform in zip(
            (BRIGHTNESS, CONTRAST, SATURATION, HUE), self.ranges, uniforms, strict=True
        ):
            columns += [NOTHING, 0] if bounds is None else [operation, between(bounds, uniform)]
        steps = table(len(draws), *columns, dtype=np.float64).reshape(-1, 2)
        return steps.take(_ORDERS[below(len(_ORDERS), order)] + 4 * np.arange(len(draws))[:, None], axis=0)


@dataclass(frozen=True)
class Gray(Colour):
    stream: int
    p: float

    def steps(self, draws: Draws) -> np.ndarray:
        operation = np.where(draws.uniform(self.stream, 1)[0] < self.p, GRAY, NOTHING)
        return table(len(draws), operation, 0, dtype=np.float64).reshape(-1, 1, 2)


@dataclass(frozen=True)
class GrayChannels(Stage):
    """Gray of `channels` equal channels, from an image that has another number of them."""

    pil: bool
    channels: int

    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[np.ndarray, Size, Size]:
        return table(len(draws)), height, width

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        gray = images
        if images.shape[1] > 1:
            gray = np.empty((len(images), 1, *images.shape[2:]), images.dtype)
            part = whole(len(images), 2 * images.nbytes)
            to_gray(part, images.reshape(*images.shape[:2], -1), gray.reshape(len(gray), -1), self.pil)
        return gray if self.channels == 1 else gray.repeat(self.channels, axis=1)
