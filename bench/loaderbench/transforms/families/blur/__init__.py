"""torchvision's GaussianBlur, and Pillow's filter of that name, which is three box blurs along each axis."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import ImageFilter

from loaderbench.jit.work_queue import whole
from loaderbench.randomness import Draws, between
from loaderbench.transforms.conformance import Call, agrees, once, require, sample
from loaderbench.transforms.families.blur.box import blur_boxes
from loaderbench.transforms.families.blur.gaussian import gaussian_kernel
from loaderbench.transforms.families.window import Window as Window
from loaderbench.transforms.image_spec import ImageSpec, need
from loaderbench.transforms.reading import pair
from loaderbench.transforms.stage import ONLY_ROW, Size, Stage, table
from loaderbench.transforms.translate import Translation, reads

MOST_RADIUS = 10_000  # of Pillow's blur. Far beyond it, its own weights overflow


@dataclass(frozen=True)
class GaussianBlur(Stage):
    """The parameters are one sigma a sample."""

    stream: int
    sigma: tuple[float, float]
    reach: tuple[int, int]  # pixels to each side, across and down
    in_place = True

    def check(self, spec: ImageSpec) -> None:
        require(_gaussian_matches(spec), "Gaussian blur", spec)

    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[np.ndarray, Size, Size]:
        sigmas = between(self.sigma, draws.uniform(self.stream, 1)[0])
        return table(len(draws), sigmas, dtype=np.float64), height, width

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        across, down = self.reach
        if down >= images.shape[2] or across >= images.shape[3]:
            raise RuntimeError(  # as torch's padding does
                f"GaussianBlur's kernel_size {2 * across + 1, 2 * down + 1} is too large for an image of "
                f"{images.shape[2:]}. Make it less than twice the image's size."
            )
        kernel = gaussian_kernel("uint8" if images.itemsize == 1 else "float32")
        kernel(whole(len(images), 8 * images.nbytes), images, parameters, across, down)
        return images


@dataclass(frozen=True)
class PillowBlur(Stage):
    """`ImageFilter.GaussianBlur`, bit for bit. The parameters are one radius a sample, from 0 to MOST_RADIUS."""

    radius: float = 0.0
    in_place = True

    def check(self, spec: ImageSpec) -> None:
        require(_pillow_matches(spec), "blur filter", spec)

    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[np.ndarray, Size, Size]:
        return table(len(draws), self.radius, dtype=np.float64), height, width

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        blur_boxes(whole(len(images), 8 * images.nbytes), images, parameters)
        return images


@once
def _gaussian_matches(spec: ImageSpec) -> bool:
    images = sample(spec)
    ours = GaussianBlur(0, (1.3, 1.3), (3, 2)).run(images.copy(), ONLY_ROW, np.array([[1.3]]))
    return agrees(ours, Call("gaussian_blur", [7, 5], [1.3, 1.3]), images, spec)


@once
def _pillow_matches(spec: ImageSpec) -> bool:
    images = sample(spec)
    (image,) = spec.unstack(torch.from_numpy(images))
    for radius in (0.37, 1.63, 4.9):
        ours = PillowBlur().run(images.copy(), ONLY_ROW, np.array([[radius]]))
        if not np.array_equal(ours[0], spec.pixels(image.filter(ImageFilter.GaussianBlur(radius)))):
            return False
    return True


@reads("GaussianBlur")
def _gaussian_blur(t: Any, spec: ImageSpec, stream: int) -> Translation:
    sides = np.asarray(t.kernel_size)
    odd = sides.dtype.kind == "i" and sides.shape == (2,) and all(sides > 0) and all(sides % 2)
    need(odd, "its kernel_size is not two odd numbers")
    need(np.shape(t.sigma) == (2,) and 0 < t.sigma[0] <= t.sigma[1], "its sigma is not a positive range")
    return [GaussianBlur(stream, pair(t.sigma), (int(sides[0]) // 2, int(sides[1]) // 2))], spec
