"""RandomAffine and RandomRotation."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from torchvision.transforms import InterpolationMode

from loaderbench.jit.work_queue import whole
from loaderbench.randomness import Draws, between
from loaderbench.transforms.conformance import Call, agrees, once, require, sample
from loaderbench.transforms.image_spec import ImageSpec
from loaderbench.transforms.kernels.warp import MOST_PIXELS, warp_bilinear, warp_nearest
from loaderbench.transforms.stage import Size, Stage, table


@dataclass(frozen=True)
class Motion:
    """The arguments of torchvision's `affine`, each an array or one number for all samples."""

    angle: Any
    shift: tuple[Any, Any] = (0, 0)
    scale: Any = 1.0
    shear: tuple[Any, Any] = (0.0, 0.0)
    centre: tuple[Any, Any] | None = None
    moves: Any = True


@dataclass(frozen=True, kw_only=True)
class Warp(Stage):
    """The parameters are the matrix from output to input, whether to warp at all, and the output size."""

    pil: bool
    bilinear: bool
    fill: tuple[float, ...]
    masked: bool  # a tensor's edge fades twice when a fill is given, even a fill of zero
    expand: bool = False
    turns_exactly: bool = False  # a quarter turn swaps height and width, whatever the corners span

    def check(self, form: ImageSpec) -> None:
        require(_warp_matches(self.bilinear, self.expand, form), "warps", form)

    @abstractmethod
    def motion(self, draws: Draws, height: Size, width: Size) -> Motion: ...

    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[np.ndarray, Size, Size]:
        motion = self.motion(draws, height, width)
        x, y = motion.centre or (width * 0.5, height * 0.5)
        if not self.pil:  # tensors count from the middle
            x, y = x - width * 0.5, y - height * 0.5
        turn, slant_x, slant_y = np.radians(motion.angle), np.radians(motion.shear[0]), np.radians(motion.shear[1])
        cos, sin, tan = np.cos(turn - slant_y), np.sin(turn - slant_y), np.tan(slant_x)
        a = (-sin * tan / np.cos(slant_y) + np.cos(turn)) / motion.scale
        b = (cos * tan / np.cos(slant_y) + np.sin(turn)) / motion.scale
        d, e = -sin / np.cos(slant_y) / motion.scale, cos / np.cos(slant_y) / motion.scale
        from_x, from_y = -x - motion.shift[0], -y - motion.shift[1]
        c, f = a * from_x + b * from_y + x, d * from_x + e * from_y + y
        if self.expand:
            a, b, d, e = (np.round(entry, 15) for entry in (a, b, d, e))  # so that right angles add no pixel
            new_width, new_height = (
                self._span(a, b, c, height, width, width),
                self._span(d, e, f, height, width, height),
            )
            swaps = (a == 0) & self.turns_exactly
            new_height, new_width = np.where(swaps, width, new_height), np.where(swaps, height, new_width)
            if self.pil:
                across, down = (width - new_width) / 2, (height - new_height) / 2
                c, f = a * across + b * down + c, d * across + e * down + f
            height, width = new_height, new_width
        return table(len(draws), a, b, c, d, e, f, motion.moves, height, width, dtype=np.float64), height, width

    def _span(self, a: Any, b: Any, c: Any, height: Size, width: Size, side: Size) -> np.ndarray:
        """The pixels that the turned image's corners span along one axis."""
        corners = (0, 1) if self.pil else (-0.5, 0.5)
        places = np.array([a * (x * width) + b * (y * height) + c for x in corners for y in corners])
        places = np.round(places, 9) if self.pil else np.trunc((places + side * 0.5) / 1e-4) * 1e-4
        return (np.ceil(places.max(axis=0)) - np.floor(places.min(axis=0))).astype(np.int64)

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        if (images.shape[2] + 2) * (images.shape[3] + 2) > MOST_PIXELS:
            raise ValueError(
                f"An image of {images.shape[2:]} is past the limit of 2**31 pixels for a warp. Resize it first."
            )
        out = np.empty((*images.shape[:2], int(parameters.item(7)), int(parameters.item(8))), images.dtype)
        bits, fill = f"u{images.itemsize}", np.array(self.fill, images.dtype)
        part = whole(len(images), 8 * out.nbytes)
        if self.bilinear:
            warp_bilinear(part, images.view(bits), parameters, out, fill, self.pil, self.masked)
        else:
            warp_nearest(part, images.view(bits), parameters, out.view(bits), fill.view(bits), self.pil)
        return out


@dataclass(frozen=True, kw_only=True)
class RandomWarp(Warp):
    stream: int
    degrees: tuple[float, float]
    direction: int  # `rotate` turns the other way from `affine`
    centre: tuple[float, float] | None
    translate: tuple[float, float] = (0.0, 0.0)
    scale: tuple[float, float] = (1.0, 1.0)
    shear: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)

    def motion(self, draws: Draws, height: Size, width: Size) -> Motion:
        angle, across, down, scale, slant_x, slant_y = draws.uniform(self.stream, 6)
        return Motion(
            self.direction * between(self.degrees, angle),
            (
                np.rint((2 * across - 1) * self.translate[0] * width),
                np.rint((2 * down - 1) * self.translate[1] * height),
            ),
            between(self.scale, scale),
            (between(self.shear[:2], slant_x), between(self.shear[2:], slant_y)),
            self.centre,
        )


@dataclass(frozen=True, kw_only=True)
class _FixedWarp(Warp):
    fixed: Motion

    def motion(self, draws: Draws, height: Size, width: Size) -> Motion:
        return self.fixed


@once
def _warp_matches(bilinear: bool, expand: bool, form: ImageSpec) -> bool:
    images = sample(form)
    fill = [77 if form.dtype == "uint8" else 0.3] * form.channels
    options = {"interpolation": InterpolationMode.BILINEAR if bilinear else InterpolationMode.NEAREST, "fill": fill}
    probes = [(Motion(-31.7), Call("rotate", 31.7, expand=expand, **options))]
    if not expand:  # Pillow has a routine of its own for a warp that only scales and shifts
        probes += [
            (Motion(angle, (2, -1), 1.13, shear), Call("affine", angle, [2, -1], 1.13, list(shear), **options))
            for angle, shear in [(11.3, (7.1, -4.3)), (0.0, (0.0, 0.0))]
        ]
    for motion, call in probes:
        stage = _FixedWarp(pil=form.pil, bilinear=bilinear, fill=tuple(fill), masked=True, expand=expand, fixed=motion)
        matrices, _, _ = stage.draw(Draws(0, np.arange(1)), *images.shape[2:])
        if not agrees(stage.run(images, np.arange(1), matrices), call, images, form):
            return False
    return True
