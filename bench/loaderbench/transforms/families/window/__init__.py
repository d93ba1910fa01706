"""Flips, padding, crops and changes of scale. A run of them only moves a view over the image, so it is one stage."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torchvision import tv_tensors

from loaderbench.jit.work_queue import whole
from loaderbench.randomness import Draws, below
from loaderbench.transforms.families.window.kernel import BORDERS, CONSTANT, VIEW, View, kernel_for
from loaderbench.transforms.image_spec import ImageSpec, UnfusedError, need
from loaderbench.transforms.output_format import DTYPES
from loaderbench.transforms.reading import is_v2, size_in_pixels
from loaderbench.transforms.stage import Box, Size, Stage, least, table
from loaderbench.transforms.translate import Translation, reads


@dataclass(frozen=True)
class Flip:
    stream: int
    vertical: bool
    p: float

    def flips(self, draws: Draws) -> np.ndarray:
        return draws.uniform(self.stream, 1)[0] < self.p


@dataclass(frozen=True)
class Border:
    mode: int  # its place in the kernel's BORDERS
    fill: tuple[float, ...]


@dataclass(frozen=True)
class Crop:
    """Pad, then cut out `size` at random or at the centre. With no size, only pad."""

    stream: int
    size: tuple[int, int] | None
    border: Border | None = None  # None if the crop never leaves the image
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)  # left, top, right, bottom
    pad_if_needed: bool = False
    centred: bool = False

    def box(self, draws: Draws, height: Size, width: Size) -> Box:
        """Counted from the unpadded image's corner."""
        left, top, right, bottom = self.padding
        height, width = height + top + bottom, width + left + right
        size = (height, width) if self.size is None else self.size
        rooms = (height - size[0], width - size[1])
        if min(map(least, size)) < 1:
            raise ValueError(f"The padding {self.padding} leaves no image. Make it less negative.")
        if self.size is None:
            down = across = 0
        elif self.centred:
            down, across = (np.where(room < 0, -(-room // 2), np.rint(room / 2)).astype(np.int64) for room in rooms)
        elif self.pad_if_needed or min(map(least, rooms)) >= 0:
            uniform = draws.uniform(self.stream, 2)
            down, across = (
                np.minimum(room, 0) + below(abs(room) + 1, u) for room, u in zip(rooms, uniform, strict=True)
            )
        else:
            raise ValueError(
                f"RandomCrop{size} is larger than the image ({np.min(height)}, {np.min(width)}). "
                "Resize first, or pass pad_if_needed=True."
            )
        return Box(down - top, across - left, *size)


@dataclass(frozen=True)
class Scale:
    """x * scale + offset for each channel, giving floats: ToTensor, ToDtype and Normalize."""

    scale: Any = 1.0
    offset: Any = 0.0


def _mirrored(start: Size, flipped: bool | np.ndarray, room: Size) -> Size:
    """Where a crop starts, from the other side if `flipped`. `np.where` would mispredict every other sample."""
    return start if flipped is False else start + flipped * (room - 2 * start)


@dataclass
class Window(Stage):
    """The parameters are a View."""

    spec: ImageSpec  # of its input
    moves: tuple[Flip | Crop, ...] = ()
    scaling: Scale | None = None
    hole_colour: tuple[float, ...] | None = None
    gathers = writes = True

    def __post_init__(self) -> None:
        self.crops = [move for move in self.moves if isinstance(move, Crop)]
        self.bounds_size = any(crop.size for crop in self.crops)
        self.border = next((crop.border for crop in self.crops if crop.border), None)
        self._result_dtype = self.spec.dtype if self.scaling is None else "float32"
        scaling = self.scaling or Scale()
        border = self.border or Border(CONSTANT, (0.0,) * self.spec.channels)
        blank = np.array(self.hole_colour or 0, self._result_dtype)
        affine = table(self.spec.channels, scaling.scale, scaling.offset, blank, dtype=np.float32).T.ravel()
        fill = np.array(border.fill, self.spec.dtype)
        self._constants = affine, border.mode, fill.view(np.int8) if fill.itemsize == 1 else fill

    def joined(self, following: Stage) -> "Window | None":
        if not isinstance(following, Window):
            return None
        scaling = self.scaling
        if (border := following.border) is not None:
            if self.crops:  # padding would uncover what was cut away
                return None
            if scaling and border.mode == CONSTANT and (any(border.fill) or np.any(scaling.offset)):
                return None  # the kernel would scale a fill that comes after the scaling
        if (after := following.scaling) is not None:
            before = scaling or Scale()
            scaling = Scale(before.scale * after.scale, before.offset * after.scale + after.offset)
        return replace(self, moves=self.moves + following.moves, scaling=scaling)

    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[np.ndarray, Size, Size]:
        top: Any = 0
        left: Any = 0
        flip_y: Any = False
        flip_x: Any = False
        image_width = width
        for move in self.moves:
            if isinstance(move, Crop):
                down, across, new_height, new_width = move.box(draws, height, width)
                top = top + _mirrored(down, flip_y, height - new_height)
                left = left + _mirrored(across, flip_x, width - new_width)
                height, width = new_height, new_width
            elif move.vertical:
                flip_y = flip_y ^ move.flips(draws)
            else:
                flip_x = flip_x ^ move.flips(draws)
        margin = -min(0, least(left), least(image_width - width - left))
        return table(len(draws), *View(top, left, height, width, flip_y, flip_x, margin)), height, width

    def reads(self, views: np.ndarray, height: Size, width: Size) -> np.ndarray:
        """The box (top, left, bottom, right) of each image that its view depends on."""
        size = table(len(views), height, width)
        start = views[:, VIEW.top : VIEW.left + 1]
        end = start + views[:, VIEW.height : VIEW.width + 1]
        if self.border is not None and self.border.mode != CONSTANT:
            leaves = (start < 0) | (end > size)
            start, end = np.where(leaves, 0, start), np.where(leaves, size, end)
        start = np.clip(start, 0, size - 1)
        return np.hstack([start, np.clip(end, start + 1, size)])

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        shape = len(rows), self.spec.channels, parameters.item(VIEW.height), parameters.item(VIEW.width)
        out = np.empty(shape, self._result_dtype)
        self.write(images, rows, parameters, out, self._result_dtype)
        return out

    def write(
        self,
        images: np.ndarray,
        rows: np.ndarray,
        views: np.ndarray,
        out: np.ndarray,
        dtype: str,
        holes: np.ndarray | None = None,
        streaming: bool = False,
        waits: bool = True,
    ) -> None:
        """Write the view of each `images[rows[i]]` to `out[i]`, with `hole_colour` in the Box `holes[i]`.

        `streaming` writes past the cache, where the width allows it; `out` must then start on a cache line.
        Unless it `waits`, the spin pool may still be writing when this returns.
        """
        erase = holes is not None
        kernel = kernel_for(
            images.shape[1:], images.strides, images.itemsize, out.shape[3], out.strides, dtype, streaming, erase
        )
        arguments = images, rows, views, out, *self._constants, holes
        kernel(whole(len(rows), out.nbytes, None if waits else arguments), *arguments)


@reads("ToTensor", "PILToTensor")
def _to_tensor(t: Any, spec: ImageSpec, stream: int) -> Translation:
    if not spec.pil:
        need(is_v2(t), "its input is already a tensor")
        return [], spec
    if type(t).__name__ == "PILToTensor":
        return [], replace(spec, kind=torch.Tensor)
    need(torch.get_default_dtype() == torch.float32, "torch's default dtype is not float32")
    return [Window(spec, scaling=Scale(1 / 255))], ImageSpec(torch.Tensor, "float32", spec.channels)


@reads("ToImage")
def _to_image(t: Any, spec: ImageSpec, stream: int) -> Translation:
    return [], replace(spec, kind=tv_tensors.Image)


@reads("ToPureTensor")
def _to_pure_tensor(t: Any, spec: ImageSpec, stream: int) -> Translation:
    return [], spec if spec.pil else replace(spec, kind=torch.Tensor)


@reads("ToDtype", "ConvertImageDtype")
def _to_dtype(t: Any, spec: ImageSpec, stream: int) -> Translation:
    need(not spec.pil, "its input is a PIL image")
    wanted: Any = t.dtype.get(spec.kind, t.dtype.get("others")) if isinstance(t.dtype, dict) else t.dtype
    need(wanted is not None, "it names no dtype for this input")
    dtype = DTYPES.get(wanted)
    if dtype == spec.dtype:
        return [], spec
    if dtype is None or dtype == "uint8":
        raise UnfusedError(f"there is no kernel from {spec.dtype} to {wanted}")
    scaling = Scale(1 / 255 if spec.dtype == "uint8" and getattr(t, "scale", True) else 1.0)
    return [Window(spec, scaling=scaling)], replace(spec, dtype=dtype)


@reads("Normalize")
def _normalize(t: Any, spec: ImageSpec, stream: int) -> Translation:
    need(spec.dtype == "float32", "its input is not a float tensor")
    given = [torch.as_tensor(values, dtype=torch.float64) for values in (t.mean, t.std)]
    need(all(values.shape[1:] in ((), (1, 1)) for values in given), "it has a mean or deviation for each pixel")
    mean, std = (np.array(spec.colour(values.flatten().tolist())) for values in given)
    need(std.all(), "a deviation is zero")
    return [Window(spec, scaling=Scale(1 / std, 0 - mean / std))], spec


def _moving(spec: ImageSpec, *moves: Flip | Crop) -> Translation:
    return [Window(spec, (move,)) for move in moves], spec


@reads("RandomHorizontalFlip", "RandomVerticalFlip")
def _flip(t: Any, spec: ImageSpec, stream: int) -> Translation:
    return _moving(spec, Flip(stream, type(t).__name__ == "RandomVerticalFlip", t.p))


def _border(t: Any, spec: ImageSpec) -> Border:
    need(t.padding_mode in BORDERS, f"{t.padding_mode!r} is not a padding mode")
    return Border(BORDERS.index(t.padding_mode), spec.colour(t.fill if t.padding_mode == "constant" else 0))


def _padding(t: Any) -> tuple[int, int, int, int]:
    sides = np.atleast_1d(0 if t.padding is None else t.padding)
    need(sides.dtype.kind == "i" and len(sides) in (1, 2, 4), f"{t.padding} is not a padding in pixels")
    need(sides.min() >= 0 or t.padding_mode == "constant", "it crops before it repeats the edge")
    left, top, right, bottom = np.resize(sides, 4).tolist()
    return left, top, right, bottom


@reads("Pad")
def _pad(t: Any, spec: ImageSpec, stream: int) -> Translation:
    return _moving(spec, Crop(stream, None, _border(t, spec), _padding(t)))


@reads("RandomCrop")
def _random_crop(t: Any, spec: ImageSpec, stream: int) -> Translation:
    padding = _padding(t)
    if is_v2(t):  # it keeps left, right, top, bottom
        padding = padding[0], padding[2], padding[1], padding[3]
    border = _border(t, spec) if any(padding) or t.pad_if_needed else None
    crop = Crop(stream, size_in_pixels(t.size), border, padding, t.pad_if_needed)
    in_one_go = t.padding_mode in ("constant", "edge") or is_v2(t)
    if t.pad_if_needed and any(padding) and not (in_one_go and min(padding) >= 0):
        need(min(padding) >= 0, "it both crops and pads by its padding")
        return _moving(spec, Crop(stream, None, border, padding), replace(crop, padding=(0, 0, 0, 0)))
    return _moving(spec, crop)


@reads("CenterCrop")
def _center_crop(t: Any, spec: ImageSpec, stream: int) -> Translation:
    return _moving(spec, Crop(stream, size_in_pixels(t.size), Border(CONSTANT, spec.colour(0)), centred=True))
