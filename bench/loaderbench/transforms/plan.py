"""Stages joined into as few as possible, and run a cache-sized piece at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loaderbench.jit.vectors import STREAM_ALIGNMENT
from loaderbench.jit.work_queue import thread_count
from loaderbench.randomness import Draws
from loaderbench.transforms.families.window import Window
from loaderbench.transforms.image_spec import ImageSpec
from loaderbench.transforms.stage import Size, Stage, varies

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
    even: bool = False  # but no stage's results do

    def __getitem__(self, where: Any) -> "Drawn":
        parameters = [rows[where] for rows in self.parameters]
        if not self.ragged:
            return Drawn(parameters, self.height, self.width, False)
        height, width = (side[where] if varies(side) else side for side in (self.height, self.width))
        return Drawn(parameters, height, width, True)


class Stages:
    """For a contiguous batch that they may change."""

    def __init__(self, steps: Sequence[Stage], joins: bool = True) -> None:
        self.stages: list[Any] = []
        for step in steps:
            if joins and self.stages and (joined := self.stages[-1].joined(step)):
                self.stages[-1] = joined
            else:
                self.stages.append(step)

    def draw(self, draws: Draws, height: Size, width: Size) -> Drawn:
        parameters: list[Any] = []
        ragged = varies(height)
        even = True
        for at, stage in enumerate(self.stages):
            rows, new_height, new_width = stage.draw(draws, height, width)
            if at and stage.writes and self.stages[at - 1].restrict is not None:  # resize only what a crop keeps
                self.stages[at - 1].restrict(parameters[-1], stage.reads(rows, height, width))
            parameters.append(rows)
            height, width = new_height, new_width
            even = even and not (varies(height) or varies(width))
        return Drawn(parameters, height, width, ragged or not even, even)

    def run(self, images: np.ndarray, drawn: Drawn) -> np.ndarray:
        rows = np.arange(len(images))
        for stage, parameters in zip(self.stages, drawn.parameters, strict=True):
            images = stage.run(images, rows, parameters)
        return images


class Plan(Stages):
    """Stages whose last window writes straight into the batch, in its final type and layout."""

    def __init__(
        self,
        steps: Sequence[Stage],
        spec: ImageSpec,
        result: ImageSpec,
        dtype: str,
        channels_last: bool,
        joins: bool = True,
    ) -> None:
        super().__init__(steps if steps and steps[0].gathers else [Window(spec), *steps], joins)
        self.steps = tuple(self.stages)
        self.spec = spec
        self.result = result
        self.channels = result.channels
        self.dtype = dtype
        self.channels_last = channels_last
        stages = self.stages
        self.bounds_size = any(stage.bounds_size for stage in stages)
        worked_in = "uint8" if result.dtype == "uint8" else "float32"
        self._erases = stages[-1].blank is not None and stages[-2].writes  # the window's kernel does both
        self._last = len(stages) - 1 - self._erases
        if self._erases:
            stages[-2] = replace(stages[-2], hole_colour=stages[-1].blank)
        while stages[self._last].in_place and dtype == worked_in and not channels_last:
            self._last -= 1
        if not stages[self._last].writes:
            self._last = len(stages)
            stages.append(Window(replace(result, dtype=worked_in)))
        self._after = [] if self._erases else stages[self._last + 1 :]
        self._written_once = all(stage.erases for stage in self._after)

    def reads(self, drawn: Drawn, height: Size, width: Size) -> np.ndarray:
        """The box (top, left, bottom, right) of each source image that matters."""
        return self.stages[0].reads(drawn.parameters[0], height, width)

    def streams(self, out: np.ndarray) -> bool:
        """A batch too large for the cache is written past it, which saves reading each line before it is filled."""
        return out.nbytes >= _STREAMED_BYTES and self._written_once and out.ctypes.data % STREAM_ALIGNMENT == 0

    def write(self, images: np.ndarray, rows: np.ndarray, drawn: Drawn, out: np.ndarray) -> None:
        """Transform `images[rows]` into `out`."""
        piece, streaming = len(rows), self.streams(out) and thread_count() == 1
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
        window = self.stages[last]
        holes = parameters[-1] if self._erases else None
        window.write(images, rows, parameters[last], out, self.dtype, holes, streaming, waits or bool(self._after))
        for at, stage in enumerate(self._after, last + 1):
            stage.run(out, np.arange(len(out)), parameters[at])
