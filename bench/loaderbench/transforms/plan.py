"""Steps fused into as few stages as possible, and run a cache-sized piece at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loaderbench.jit.vectors import STREAM_ALIGNMENT
from loaderbench.jit.work_queue import seats
from loaderbench.randomness import Draws
from loaderbench.transforms.colour import GrayChannels
from loaderbench.transforms.erase import Erase
from loaderbench.transforms.image_spec import ImageSpec
from loaderbench.transforms.resize import Resize
from loaderbench.transforms.stage import Size, Stage
from loaderbench.transforms.window import Crop, Flip, Scale, Window

Step = Flip | Crop | Scale | Stage
_PIECE_BYTES = 2**21  # smaller pieces suit the cache, but threads then queue for the GIL between kernel calls
_STREAMED_BYTES = 2**23
_UNAWAITED_BYTES = 2**22  # on a larger batch Python's share is small, and a third buffer would crowd the cache


@dataclass(slots=True)
class Drawn:
    """Every stage's parameters for some samples."""

    parameters: list[Any]
    height: Size
    width: Size
    ragged: bool  # samples differ in size somewhere on the way, so they run one by one

    def __getitem__(self, where: Any) -> "Drawn":
        parameters = [rows[where] for rows in self.parameters]
        if not self.ragged:
            return Drawn(parameters, self.height, self.width, False)
        height, width = (side[where] if np.ndim(side) else side for side in (self.height, self.width))
        return Drawn(parameters, height, width, True)


def fuse(steps: Sequence[Step], form: ImageSpec, owned: bool) -> Iterator[Stage]:
    """Stages that end in a contiguous batch of our own. `owned` says that the input already is one."""
    pending = Window(form.dtype, form.channels)
    for step in steps:
        joined = None if isinstance(step, Stage) else pending.joined(step)
        if joined is not None:
            pending = joined
            continue
        if not pending.idle or not (owned or (isinstance(step, Stage) and step.gathers)):
            yield pending
        owned = True
        pending = Window(pending.result_dtype, step.channels if isinstance(step, GrayChannels) else pending.channels)
        if isinstance(step, Stage):
            yield step
        else:
            pending = pending.joined(step) or pending
    if not pending.idle or not owned:
        yield pending


class Stages:
    def __init__(self, steps: Sequence[Step], form: ImageSpec, owned: bool) -> None:
        self.stages = list(fuse(steps, form, owned))

    def draw(self, draws: Draws, height: Size, width: Size) -> Drawn:
        parameters: list[Any] = []
        ragged = bool(np.ndim(height))
        for at, stage in enumerate(self.stages):
            rows, new_height, new_width = stage.draw(draws, height, width)
            if at and isinstance(stage, Window) and isinstance(self.stages[at - 1], Resize):
                parameters[-1][:, 6:10] = stage.reads(rows, height, width)  # resize only what the crop keeps
            parameters.append(rows)
            height, width = new_height, new_width
            ragged = ragged or bool(np.ndim(height) or np.ndim(width))
        return Drawn(parameters, height, width, ragged)

    def run(self, images: np.ndarray, drawn: Drawn) -> np.ndarray:
        rows = np.arange(len(images))
        for stage, parameters in zip(self.stages, drawn.parameters, strict=True):
            images = stage.run(images, rows, parameters)
        return images


class Plan(Stages):
    """Stages whose last window writes straight into the batch, in its final type and layout."""

    def __init__(
        self, steps: Sequence[Step], form: ImageSpec, result: ImageSpec, dtype: str, channels_last: bool
    ) -> None:
        super().__init__(steps, form, owned=False)
        self.channels, self.dtype, self.channels_last = result.channels, dtype, channels_last
        self.bounds_size = any(isinstance(step, Resize) or (isinstance(step, Crop) and step.size) for step in steps)
        worked_in = "uint8" if result.dtype == "uint8" else "float32"
        self._last, self._erases = len(self.stages) - 1, False
        match self.stages[-2:]:
            case [Window() as window, Erase(value=tuple(blank))]:  # the window's kernel does both
                self._last, self._erases, self.stages[-2] = self._last - 1, True, replace(window, blank=blank)
        while self.stages[self._last].in_place and dtype == worked_in and not channels_last:
            self._last -= 1
        if not isinstance(self.stages[self._last], Window):
            self._last = len(self.stages)
            self.stages.append(Window(worked_in, result.channels))
        self._after = [] if self._erases else self.stages[self._last + 1 :]
        self._written_once = all(isinstance(stage, Erase) for stage in self._after)

    def reads(self, drawn: Drawn, height: Size, width: Size) -> np.ndarray:
        """The box (top, left, bottom, right) of each source image that matters."""
        first: Any = self.stages[0]
        return first.reads(drawn.parameters[0], height, width)

    def streams(self, out: np.ndarray) -> bool:
        """A batch too large for the cache is written past it, which saves reading each line before it is filled."""
        return out.nbytes >= _STREAMED_BYTES and self._written_once and out.ctypes.data % STREAM_ALIGNMENT == 0

    def write(self, images: np.ndarray, rows: np.ndarray, drawn: Drawn, out: np.ndarray) -> None:
        """Transform `images[rows]` into `out`."""
        piece, streaming = len(rows), self.streams(out) and seats() == 1
        if drawn.ragged:
            piece = 1
        elif self._last or self._after:
            piece = max(1, _PIECE_BYTES // max(images.nbytes // len(images), out.size // len(out)))
        if piece >= len(rows):
            self.write_piece(images, rows, drawn.parameters, out, streaming, out.nbytes > _UNAWAITED_BYTES)
            return
        for start in range(0, len(rows), piece):
            some = slice(start, start + piece)
            parameters = [of_stage[some] for of_stage in drawn.parameters]
            self.write_piece(images, rows[some], parameters, out[some], streaming)

    def write_piece(
        self,
        images: np.ndarray,
        rows: np.ndarray,
        parameters: list[Any],
        out: np.ndarray,
        streaming: bool,
        waits: bool = True,
    ) -> None:
        last = self._last
        for at in range(last):
            images, rows = self.stages[at].run(images, rows, parameters[at]), np.arange(len(rows))
        window: Any = self.stages[last]
        holes = parameters[-1] if self._erases else None
        window.write(images, rows, parameters[last], out, self.dtype, holes, streaming, waits or bool(self._after))
        for at, stage in enumerate(self._after, last + 1):
            stage.run(out, np.arange(len(out)), parameters[at])
