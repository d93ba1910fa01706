"""ColorJitter, Grayscale and RandomGrayscale."""

from abc import abstractmethod
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np
from PIL import Image

from loaderbench.jit.work_queue import whole
from loaderbench.randomness import Draws, below, between
from loaderbench.transforms.conformance import Call, agrees, once, require, sample
from loaderbench.transforms.image_spec import ImageSpec
from loaderbench.transforms.kernels.colour import (
    BRIGHTNESS,
    CONTRAST,
    GRAY,
    HUE,
    NOTHING,
    SATURATION,
    adjust_colours,
    to_gray,
)
from loaderbench.transforms.stage import Size, Stage, table

_ORDERS = np.array(list(permutations(range(4))))
_JITTERS = (BRIGHTNESS, CONTRAST, SATURATION, HUE)
_NAMES = dict(zip(_JITTERS, ("brightness", "contrast", "saturation", "hue"), strict=True))
FACTORS = (0.37, 1.63)  # to probe a blend with, between its two images and beyond them


@dataclass(frozen=True)
class Colour(Stage):
    """The parameters are each sample's steps: N x steps x (operation, amount)."""

    pil: bool
    rounding: float = field(init=False)
    in_place = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "rounding", blend_rounding(self.pil))

    @abstractmethod
    def steps(self, draws: Draws) -> np.ndarray: ...

    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[np.ndarray, Size, Size]:
        return self.steps(draws), height, width

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        return _adjust(images, parameters, self.pil, self.rounding)


@dataclass(frozen=True)
class Jitter(Colour):
    stream: int
    ranges: tuple[tuple[float, float] | None, ...]  # brightness, contrast, saturation, hue

    def check(self, form: ImageSpec) -> None:
        for operation, bounds in zip(_JITTERS, self.ranges, strict=True):
            if bounds is not None:
                check_colour(operation, form)

    def steps(self, draws: Draws) -> np.ndarray:
        order, *uniforms = draws.uniform(self.stream, 5)
        columns: list[object] = []
        for operation, bounds, uniform in zip(_JITTERS, self.ranges, uniforms, strict=True):
            columns += [NOTHING, 0] if bounds is None else [operation, between(bounds, uniform)]
        steps = table(len(draws), *columns, dtype=np.float64).reshape(-1, 2)
        return steps.take(_ORDERS[below(len(_ORDERS), order)] + 4 * np.arange(len(draws))[:, None], axis=0)


@dataclass(frozen=True)
class Gray(Colour):
    stream: int
    p: float

    def check(self, form: ImageSpec) -> None:
        check_colour(GRAY, form)

    def steps(self, draws: Draws) -> np.ndarray:
        operation = np.where(draws.uniform(self.stream, 1)[0] < self.p, GRAY, NOTHING)
        return table(len(draws), operation, 0, dtype=np.float64).reshape(-1, 1, 2)


@dataclass(frozen=True)
class GrayChannels(Stage):
    """Gray of `channels` equal channels, from an image that has another number of them."""

    pil: bool
    channels: int

    def check(self, form: ImageSpec) -> None:
        require(form.channels == 1 or _gray_matches(form), "gray", form)

    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[np.ndarray, Size, Size]:
        return table(len(draws)), height, width

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        gray = _gray(images, self.pil) if images.shape[1] > 1 else images
        return gray if self.channels == 1 else gray.repeat(self.channels, axis=1)


def _adjust(images: np.ndarray, steps: np.ndarray, pil: bool, rounding: float) -> np.ndarray:
    adjust_colours(whole(len(images), 8 * images.nbytes), images.reshape(*images.shape[:2], -1), steps, pil, rounding)
    return images


def _gray(images: np.ndarray, pil: bool) -> np.ndarray:
    gray = np.empty((len(images), 1, *images.shape[2:]), images.dtype)
    to_gray(
        whole(len(images), 2 * images.nbytes), images.reshape(*images.shape[:2], -1), gray.reshape(len(gray), -1), pil
    )
    return gray


@once
def blend_rounding(pil: bool) -> float:
    """What is added to a blend before it is truncated. Some releases of Pillow round, and torchvision does not."""
    rounds = pil and Image.blend(Image.new("L", (1, 1), 0), Image.new("L", (1, 1), 1), 0.75).getpixel((0, 0))
    return 0.5 if rounds else 0.0


def check_colour(operation: int, form: ImageSpec) -> None:
    require(_colour_matches(operation, form), _NAMES.get(operation, "gray"), form)


@once
def _colour_matches(operation: int, form: ImageSpec) -> bool:
    images = sample(form)
    for amount in {HUE: (-0.13, 0.41), GRAY: (form.channels,)}.get(operation, FACTORS):
        ours = _adjust(images.copy(), np.array([[[operation, amount]]], np.float64), form.pil, blend_rounding(form.pil))
        name = "rgb_to_grayscale" if operation == GRAY else f"adjust_{_NAMES[operation]}"
        if not agrees(ours, Call(name, amount), images, form):
            return False
    return True


@once
def _gray_matches(form: ImageSpec) -> bool:
    images = sample(form)
    return agrees(_gray(images, form.pil), Call("rgb_to_grayscale"), images, form)
