"""Encoded images of any size. Only the part of each that the transform keeps is decoded."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loaderbench.data.photos import Photo, UnreadableImageError
from loaderbench.loading.sources.fields import Field
from loaderbench.loading.sources.source import ImageSource
from loaderbench.sampling.batch_indices import BatchIndices, blame
from loaderbench.system.thread_pool import for_each
from loaderbench.transforms.pipeline import Images, Pipeline
from loaderbench.transforms.stage import BOX

_ONLY_ROW = np.zeros(1, np.int64)
_SMALL_PIXELS = 96 * 96  # up to here, a kernel call for each photo costs more than decoding all of it


@dataclass(frozen=True)
class ImageReader:
    """How to reach a dataset's photos, by row."""

    size: int
    photo: Callable[[int], Photo]
    read_ahead: Callable[[np.ndarray], None] | None = None
    info: Callable[[int], dict[Any, Any]] | None = None  # the metadata that its PIL images carry, such as EXIF
    path: Callable[[int], Any] | None = None  # if each has a file of its own


class PhotoSource(ImageSource):
    decodes = True

    def __init__(self, reader: ImageReader, pipeline: Pipeline, label: Field, dataset: Any) -> None:
        super().__init__(reader.size, pipeline, [label], dataset)
        self._reader = reader
        # Whole photos that wait for the user's code would fill the memory, so they are decoded one at a time.
        self._one_by_one = not pipeline.first.last and not pipeline.first.plan.bounds_size

    def read_ahead(self, rows: np.ndarray) -> None:
        if self._reader.read_ahead is not None:
            self._reader.read_ahead(rows)

    def fingerprint(self, rows: np.ndarray, pixels: bool) -> Any:
        if self._reader.path is None or self._one_by_one:
            return None
        paths = list(map(self._reader.path, rows.tolist()))
        return paths, list(map(_version, paths)) if pixels else None

    def prepare(self, job: BatchIndices, rows: np.ndarray) -> Images:
        return None if self._one_by_one else self._with_info(self._decode(job, rows), rows)

    def image(self, job: BatchIndices, rows: np.ndarray, prepared: Any, at: int) -> Any:
        if not self._one_by_one:
            return prepared[at]
        row = rows[at : at + 1]
        return self._with_info(self._decode(job.take([at]), row), row)[0]

    def _with_info(self, images: Images, rows: np.ndarray) -> Images:
        if self._reader.info is not None and self.pipeline.first.spec.pil:
            for image, row in zip(images, rows.tolist(), strict=True):
                image.info = self._reader.info(row)
        return images

    def _decode(self, job: BatchIndices, rows: np.ndarray) -> Images:
        photos: list[Any] = rows.tolist()

        def open_one(at: int) -> None:
            try:
                photos[at] = self._reader.photo(photos[at])
            except Exception as error:
                raise blame(error, job.indices[at]) from error

        for_each(open_one, range(len(photos)))
        plan = self.pipeline.first.plan
        heights, widths = np.array([photo.height for photo in photos]), np.array([photo.width for photo in photos])
        if len(photos) > 1 and heights[0] * widths[0] <= _SMALL_PIXELS and not (np.ptp(heights) or np.ptp(widths)):
            size = photos[0].height, photos[0].width
            images = np.stack([_pixels(photo, (0, 0, *size), job, at)[0] for at, photo in enumerate(photos)])
            drawn = plan.draw(job.draws(), *size)
            return self.pipeline.first.run(images.transpose(0, 3, 1, 2), np.arange(len(images)), drawn)
        drawn = plan.draw(job.draws(), heights, widths)
        boxes = plan.reads(drawn, heights, widths).tolist()

        def write(part: slice, out: np.ndarray) -> None:
            streaming = plan.streams(out)

            def write_one(at: int) -> None:
                photo = photos[at]
                photos[at] = None
                pixels, top, left = _pixels(photo, boxes[at], job, at)
                images = pixels[None].transpose(0, 3, 1, 2)
                parameters = [of_stage[at : at + 1] for of_stage in drawn.parameters]
                parameters[0][0, BOX.top] -= top  # now counted from the decoded part's corner
                parameters[0][0, BOX.left] -= left
                slot = at - part.start
                plan.write_piece(images, _ONLY_ROW, parameters, out[slot : slot + 1], streaming)

            for_each(write_one, range(part.start, part.stop))

        return self.pipeline.first.make(len(job), drawn, write)


def _version(path: Any) -> tuple[int, int, int] | None:
    try:
        state = os.stat(path)
    except OSError:  # reading it says what is wrong
        return None
    return state.st_ino, state.st_size, state.st_mtime_ns


def _pixels(photo: Photo, box: Sequence[int], job: BatchIndices, at: int) -> tuple[np.ndarray, int, int]:
    """A part of the photo that covers the box (top, left, bottom, right), and that part's top and left."""
    try:
        pixels, top, left = photo.decode(*box)
        if top + pixels.shape[0] < box[2] or left + pixels.shape[1] < box[3]:
            raise UnreadableImageError("It has fewer pixels than its header says. Replace or remove it.")
    except Exception as error:
        raise blame(error, job.indices[at]) from error
    return pixels[: photo.height - top, : photo.width - left], top, left
