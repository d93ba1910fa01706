"""RandomSolarize."""

import numpy as np
from numpy.typing import ArrayLike
from torchvision import transforms as v1
from torchvision.transforms import v2

from loaderbench.jit.compiler import compiled
from loaderbench.transforms.custom import Samples, fuse
from loaderbench.transforms.image_spec import ImageSpec


def _white(spec: ImageSpec) -> np.uint8 | np.float32:
    return np.uint8(255) if spec.dtype == "uint8" else np.float32(1)


def _draw(samples: Samples, p: float, threshold: float) -> dict[str, ArrayLike]:
    chosen = samples.uniform() < p
    precision = np.float64 if samples.spec.pil else np.float32  # torch rounds the threshold before it compares
    return {"chosen": chosen, "threshold": precision(threshold), "white": _white(samples.spec)}


def _accepts(spec: ImageSpec, threshold: object) -> bool:
    if spec.channels == 4:  # Pillow and v1 reject RGBA
        return False
    if not isinstance(threshold, int | float):
        return False
    if spec.pil:
        return threshold >= 0  # Pillow has no upper bound
    return 0 <= threshold <= float(_white(spec))  # torchvision rejects more, and a negative int wraps on uint8


@fuse(v1.RandomSolarize, v2.RandomSolarize, draw=_draw, accepts=_accepts)
@compiled
def _solarize(images: np.ndarray, chosen: np.ndarray, threshold: np.ndarray, white: np.ndarray) -> None:
    for i in range(len(images)):
        if chosen[i]:
            pixels = images[i].ravel()
            for k in range(len(pixels)):
                if pixels[k] >= threshold[i]:
                    pixels[k] = white[i] - pixels[k]
