"""Images of one size, in memory or memory-mapped."""

from typing import Any

import numpy as np

from loaderbench.loading.sources.fields import Field, digest
from loaderbench.loading.sources.mapped import requester
from loaderbench.loading.sources.source import ImageSource, Staged
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.transforms.pipeline import Images, Pipeline
from loaderbench.transforms.transpose import gather_columns

_DRAWN_AHEAD = 12_800  # positions: NumPy's fixed cost would outweigh the kernel if it were paid for each batch


class ArraySource(ImageSource):
    def __init__(self, images: np.ndarray, pipeline: Pipeline, fields: list[Field], dataset: Any) -> None:
        """`images` is a uint8 N x C x H x W view of the dataset's own array."""
        super().__init__(len(images), pipeline, fields, dataset)
        self.images = images
        _, to_channel, to_row, to_column = images.strides
        self._by_rows = to_column == 1 or (to_channel == 1 and to_column == images.shape[1])
        self._by_columns = to_row == 1
        self._request = requester(images)
        self._reach = min(_DRAWN_AHEAD, self.size)
        self._image_size = images.shape[2:]

    def prepare(self, job: BatchIndices, rows: np.ndarray) -> Images:
        images = self.images
        if self._request is not None:
            self._request(rows)
        if not self._by_rows:
            images = gather_columns(images, rows) if self._by_columns else np.ascontiguousarray(images[rows])
            rows = np.arange(len(rows))
        return self.pipeline.first.run(images, rows, self.pipeline.drawn(job, self._image_size, self._reach))

    def stage(self, job: BatchIndices, rows: np.ndarray) -> Staged | None:
        if self._request is not None or not self._by_rows:
            return None
        drawn = self.pipeline.drawn(job, self._image_size, self._reach)
        return None if drawn.ragged else self.pipeline.first.staged(self.images, rows, drawn)

    def fingerprint(self, rows: np.ndarray, pixels: bool) -> Any:
        return digest(self.images, rows) if pixels else None
