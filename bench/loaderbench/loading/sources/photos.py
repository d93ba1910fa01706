"""Encoded images of any size. Only the part of each that the transform keeps is decoded."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loaderbench.data.photos import Photo
from loaderbench.loading.job import Job, blame
from loaderbench.loading.sources.source import Field, ImageSource
from loaderbench.loading.transforms.pipeline import Images, Pipeline

_ONLY_ROW = np.zeros(1, np.int64)


class PhotoSource(ImageSource):
    decodes = True

    def __init__(
        self,
        size: int,
        photo: Callable[[int], Photo],
        read_ahead: Callable[[np.ndarray], None] | None,
        pipeline: Pipeline,
        label: Field,
        target_transform: Any,
    ) -> None:
        super().__init__(size, pipeline, [label], target_transform)
        self._photo, self._read_ahead = photo, read_ahead
        # Whole photos that wait for the user's code would fill the memory, so they are decoded one at a time.
        self._one_by_one = not pipeline.first.last and not pipeline.first.plan.bounds_size

    def read_ahead(self, rows: np.ndarray) -> None:
        if self._read_ahead is not None:
            self._read_ahead(rows)

    def prepare(self, job: Job, rows: np.ndarray) -> Images:
        return None if self._one_by_one else self._decode(job, rows)

    def transformed(self, job: Job, rows: np.ndarray, prepared: Any) -> Images:
        if not self._one_by_one:
            return super().transformed(job, rows, prepared)
        images = []
        for at in range(len(job)):
            single = job.take([at])
            images += self.pipeline.samples(self.pipeline.finish(single, self._decode(single, rows[at : at + 1])))
        return images

    def _decode(self, job: Job, rows: np.ndarray) -> Images:
        photos: list[Any] = []
        try:
            photos.extend(map(self._photo, rows.tolist()))
        except Exception as error:
            raise blame(error, job.indices[len(photos)]) from error
        plan = self.pipeline.first.plan
        heights, widths = np.array([photo.height for photo in photos]), np.array([photo.width for photo in photos])
        drawn = plan.draw(job.draws(), heights, widths)
        boxes = plan.reads(drawn, heights, widths).tolist()

        def write(part: slice, out: np.ndarray) -> None:
            streaming = plan.streams(out)
            for slot, at in enumerate(range(part.start, part.stop)):
                photo, photos[at] = photos[at], None
                try:
                    pixels, top, left = photo.decode(*boxes[at])
                except Exception as error:
                    raise blame(error, job.indices[at]) from error
                images = pixels[None, : photo.height - top, : photo.width - left].transpose(0, 3, 1, 2)
                parameters = [of_stage[at : at + 1] for of_stage in drawn.parameters]
                parameters[0][0, 0] -= top  # the first stage's box, now counted from the decoded part's corner
                parameters[0][0, 1] -= left
                plan.write_piece(images, _ONLY_ROW, parameters, out[slot : slot + 1], streaming)

        return self.pipeline.first.make(len(job), drawn, write)
