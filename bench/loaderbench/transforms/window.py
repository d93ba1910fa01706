"""Flips, padding, crops and changes of scale. A run of them only moves a view over the image, so it is one stage."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from loaderbench.randomness import Draws, below
from loaderbench.transforms.kernels.window import window
from loaderbench.transforms.stage import Size, Stage, table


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

    def box(self, draws: Draws, height: Size, width: Size) -> tuple[Any, Any, Size, Size]:
        """Top, left, height and width, counted from the unpadded image's corner."""
        left, top, right, bottom = self.padding
        height, width = height + top + bottom, width + left + right
        size = (height, width) if self.size is None else self.size
        rooms = (height - size[0], width - size[1])
        if np.min(size) < 1:
            raise ValueError(f"The padding {self.padding} leaves no image. Make it less negative.")
        if self.size is None or self.centred:
            down, across = (np.where(room < 0, -(-room // 2), np.rint(room / 2)).astype(np.int64) for room in rooms)
        elif self.pad_if_needed or np.min(rooms) >= 0:
            uniform = draws.uniform(self.stream, 2)
            down, across = (
                np.minimum(room, 0) + below(abs(room) + 1, u) for room, u in zip(rooms, uniform, strict=True)
            )
        else:
            raise ValueError(
                f"RandomCrop{size} is larger than the image ({np.min(height)}, {np.min(width)}). "
                "Resize first, or pass pad_if_needed=True."
            )
        return down - top, across - left, *size


@dataclass(frozen=True)
class Scale:
    """x * scale + offset for each channel, giving floats: ToTensor, ToDtype and Normalize."""

    scale: Any = 1.0
    offset: Any = 0.0


@dataclass(frozen=True)
class Window(Stage):
    """The parameters are the view: top, left, height, width, flip y, flip x, and the margin that it needs."""

    dtype: str
    channels: int
    moves: tuple[Flip | Crop, ...] = ()
    border: Border | None = None
    scaling: Scale | None = None
    blank: tuple[float, ...] = ()  # what `write` puts in holes
    _constants: tuple[np.ndarray, int, np.ndarray] = field(init=False, repr=False, compare=False)
    gathers = True

    def __post_init__(self) -> None:
        # Not a cached_property: in Python 3.11 that holds a lock for the whole class, which a fork may catch.
        object.__setattr__(self, "_constants", self._kernel_arguments())

    @property
    def idle(self) -> bool:
        return not self.moves and self.scaling is None

    @property
    def result_dtype(self) -> str:
        return self.dtype if self.scaling is None else "float32"

    def joined(self, step: Flip | Crop | Scale) -> "Window | None":
        """This window and one more step, if one kernel call can do both."""
        if isinstance(step, Scale):
            before = self.scaling or Scale()
            return replace(self, scaling=Scale(before.scale * step.scale, before.offset * step.scale + step.offset))
        if isinstance(step, Flip) or step.border is None:
            return replace(self, moves=(*self.moves, step))
        if any(isinstance(move, Crop) for move in self.moves):  # padding would uncover what was cut away
            return None
        scaled_fill = self.scaling is not None and (any(step.border.fill) or np.any(self.scaling.offset))
        if scaled_fill and step.border.mode == 0:  # the kernel would scale a fill that comes after the scaling
            return None
        return replace(self, moves=(*self.moves, step), border=step.border)

    def draw(self, draws: Draws, height: Size, width: Size) -> tuple[np.ndarray, Size, Size]:
        top: Any = 0
        left: Any = 0
        flip_y: Any = False
        flip_x: Any = False
        image_width = width
        for move in self.moves:
            if isinstance(move, Crop):
                down, across, new_height, new_width = move.box(draws, height, width)
                top = top + np.where(flip_y, height - down - new_height, down)
                left = left + np.where(flip_x, width - across - new_width, across)
                height, width = new_height, new_width
            elif move.vertical:
                flip_y = flip_y ^ move.flips(draws)
            else:
                flip_x = flip_x ^ move.flips(draws)
        margin = max(0, np.max(-left), np.max(left + width - image_width))
        return table(len(draws), top, left, height, width, flip_y, flip_x, margin), height, width

    def reads(self, views: np.ndarray, height: Size, width: Size) -> np.ndarray:
        """The box (top, left, bottom, right) of each image that its view depends on."""
        size = table(len(views), height, width)
        start, end = views[:, :2], views[:, :2] + views[:, 2:4]
        if self.border is not None and self.border.mode:
            leaves = (start < 0) | (end > size)
            start, end = np.where(leaves, 0, start), np.where(leaves, size, end)
        start = np.clip(start, 0, size - 1)
        return np.hstack([start, np.clip(end, start + 1, size)])

    def run(self, images: np.ndarray, rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), self.channels, parameters.item(2), parameters.item(3)), self.result_dtype)
        self.write(images, rows, parameters, out, self.result_dtype)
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
        window(images, rows, views, out, dtype, *self._constants, views.item(6), holes, streaming, waits)

    def _kernel_arguments(self) -> tuple[np.ndarray, int, np.ndarray]:
        scaling, border = self.scaling or Scale(), self.border or Border(0, (0.0,) * self.channels)
        affine = np.zeros((3, self.channels), np.float32)
        affine[0], affine[1], affine[2] = scaling.scale, scaling.offset, np.array(self.blank or 0, self.result_dtype)
        fill = np.array(border.fill, self.dtype)
        return affine.ravel(), border.mode, fill.view(np.int8) if fill.itemsize == 1 else fill
