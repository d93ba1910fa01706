"""Resize and RandomResizedCrop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torchvision.transforms import InterpolationMode

from loaderbench.randomness import Draws
from loaderbench.transforms.boxes import random_boxes
from loaderbench.transforms.conformance import APIS, PIL_RGB, Call, agrees, once, require, sample
from loaderbench.transforms.image_spec import ImageSpec
from loaderbench.transforms.kernels import resize as filters
from loaderbench.transforms.kernels.resize import SUPPORT, resize
from loaderbench.transforms.stage import Size, Stage, table

# Whether the vertical pass comes first, given the height and width and then the new ones. Each pass rounds and clips,
# so the order shows in the pixels. Pillow has had three rules.
Order = Callable[[Size, Size, Size, Size], Any]


def _never(height: Size, width: Size, new_height: Size, new_width: Size) -> Any:
    return False


def _if_very_tall(height: Size, width: Size, new_height: Size, new_width: Size) -> Any:
    return (height > new_height) & (height > 100 * width)


def _if_height_shrinks_most(height: Size, width: Size, new_height: Size, new_width: Size) -> Any:
    return (height > new_height) & (height - new_height > 2 * (width - new_width))


# On both sides of each rule's edges.
_PROBED_SIZES = [(23, 17, 14, 13), (23, 17, 15, 13), (9, 7, 13, 18), (9, 7, 8, 18), (301, 3, 299, 2), (300, 3, 298, 2)]
_MODES = {
    filters.BILINEAR: InterpolationMode.BILINEAR,
    filters.BICUBIC: InterpolationMode.BICUBIC,
    filters.LANCZOS: InterpolationMode.LANCZOS,
    filters.ALIASED_BILINEAR: InterpolationMode.BILINEAR,
    filters.PIL_NEAREST: InterpolationMode.NEAREST,
    filters.TORCH_NEAREST: InterpolationMode.NEAREST,
    filters.TORCH_NEAREST_EXACT: InterpolationMode.NEAREST_EXACT,
}


@dataclass(frozen=True)
class Resize(Stage):
    """The parameters are the kernel's boxes."""

    pil: bool
    method: int
    size: tuple[int, ...]  # height and width, or the shorter side, or nothing but max_size
    max_size: int | None = None
    order: Order = field(init=False)
    gathers = True

    def __post_init__(self) -> None:
        order = _matching_order(self.method, PIL_RGB) if self.pil else None
        object.__setattr__(self, "order", order or _never)

    def check(self, form: ImageSpec) -> None:
        require(_matching_order(self.method, form) is not None, "resizing", form)

    def box(self, draws: Draws, height: Size, width: Size) -> Any:
        return 0, 0, height, width

    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[np.ndarray, Size, Size]:
        size = self.size if len(self.size) == 2 else self._keeping_shape(height, width)
        if np.min(size) < 1:
            raise ValueError(f"Resizing to {self.size or self.max_size} leaves no pixels on one side. Ask for more.")
        return _boxes(len(draws), self.box(draws, height, width), size, self.order), size[0], size[1]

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
        return _resized(images, rows, parameters, self.method)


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


def _boxes(count: int, box: Any, size: tuple[Size, ...], order: Order) -> np.ndarray:
    return table(count, *box, *size, 0, 0, *size, order(box[2], box[3], *size))


def _resized(images: np.ndarray, rows: np.ndarray, boxes: np.ndarray, method: int) -> np.ndarray:
    out = np.empty((len(rows), images.shape[1], boxes.item(4), boxes.item(5)), images.dtype)
    resize(images, rows, boxes, out, method)
    return out


@once
def _matching_order(method: int, form: ImageSpec) -> Order | None:
    """The order of passes with which the kernel gives the library's pixels, if there is one."""
    orders = (_if_height_shrinks_most, _if_very_tall, _never) if form.pil else (_never,)
    return next((order for order in orders if all(_matches(method, form, order, s) for s in _PROBED_SIZES)), None)


def _matches(method: int, form: ImageSpec, order: Order, sizes: tuple[int, ...]) -> bool:
    images = sample(form, *sizes[:2])
    ours = _resized(images, np.arange(1), _boxes(1, (0, 0, *sizes[:2]), sizes[2:], order), method)
    call = Call("resize", list(sizes[2:]), _MODES[method], antialias=method != filters.ALIASED_BILINEAR)
    if form.pil or form.dtype != "uint8":
        return agrees(ours, call, images, form)
    # Of uint8 tensors, torchvision rounds once or after each pass, by API and CPU. Only v2 clips between the passes.
    return agrees(ours, call, images, form, (2, 0.35), APIS[1:] if method == filters.BICUBIC else APIS)
