"""Images of one size, in memory or memory-mapped."""

from typing import Any

import numpy as np

from loaderbench.loading.job import Job
from loaderbench.loading.kernels.transpose import gather_columns
from loaderbench.loading.randomness import Draws
from loaderbench.loading.sources.mapped import requester
from loaderbench.loading.sources.source import Field, ImageSource
from loaderbench.loading.transforms.pipeline import Images, Pipeline
from loaderbench.loading.transforms.plan import Drawn

_DRAWN_AHEAD = 8192  # positions: NumPy's fixed cost would outweigh the kernel if it were paid for each batch


class ArraySource(ImageSource):
    def __init__(self, images: np.ndarray, pipeline: Pipeline, fields: list[Field], target_transform: Any) -> None:
        """`images` is a uint8 N x C x H x W view of the data set's own array."""
        super().__init__(len(images), pipeline, fields, target_transform)
        self.images = images
        _, to_channel, to_row, to_column = images.strides
        self._by_rows = to_column == 1 or (to_channel == 1 and to_column == images.shape[1])
        self._by_columns = to_row == 1
        self._request = requester(images)
        self._ahead: tuple[int, range, Drawn] | None = None

    def prepare(self, job: Job, rows: np.ndarray) -> Images:
        images = self.images
        if self._request is not None:
            self._request(rows)
        if not self._by_rows:
            images = gather_columns(images, rows) if self._by_columns else np.ascontiguousarray(images[rows])
            rows = np.arange(len(rows))
        return self.pipeline.first.run(images, rows, self._drawn(job))

    def _drawn(self, job: Job) -> Drawn:
        positions = job.positions
        first, end = positions[0], positions[-1] + 1
        ahead = self._ahead
        if ahead is None or ahead[0] != job.key or first < ahead[1].start or end > ahead[1].stop:
            # Starting a little early serves threads that run behind this one.
            span = range(max(first - (end - first), 0), max(end, first + min(_DRAWN_AHEAD, self.size)))
            drawn = self.pipeline.first.plan.draw(
                Draws(job.key, np.arange(span.start, span.stop)), *self.images.shape[2:]
            )
            ahead = self._ahead = job.key, span, drawn
        _, span, drawn = ahead
        if type(positions) is range and positions.step == 1:
            return drawn[first - span.start : end - span.start]
        return drawn[np.asarray(positions) - span.start]
