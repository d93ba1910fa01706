"""An image that is not computed yet: where its pixels come from, and what is to be done to them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from loaderbench.data.photos import Photo
from loaderbench.jit.buffers import Buffers
from loaderbench.loading.cache.photo_cache import PhotoCache
from loaderbench.loading.deferred.steps import ImageSize, Steps
from loaderbench.randomness import Draws
from loaderbench.sampling.batch_indices import BatchIndices

_SERIES_SHIFT = 32  # positions in an epoch lie below this bit
BLOCK = 256  # positions whose parameters may be drawn together


@dataclass(slots=True)
class Batch:
    job: BatchIndices
    cache: PhotoCache | None
    scratch: Buffers = field(default_factory=Buffers)  # for results that are copied at once
    drawn: dict[Any, Any] = field(default_factory=dict)  # parameters for blocks of positions, which later batches share

    def positions(self, places: Any, series: Any) -> np.ndarray:
        return np.asarray(self.job.positions, np.int64)[places] + (series << _SERIES_SHIFT)


@dataclass(slots=True)
class Source:
    """A photo, or a private copy of some pixels: H x W x C for a PIL image, else C x H x W."""

    batch: Batch
    place: int  # of its sample in the batch
    pixels: np.ndarray | None
    photo: Photo | None
    size: ImageSize
    header: Callable[[], Any] | None = None  # gives a PIL image that has its `info` and palette
    is_palette: bool = False  # its one channel holds indices
    is_borrowed: bool = False  # the pixels are still users' own, until the call that was given them returns


@dataclass(slots=True)
class Series:
    """Random numbers for the transforms of one image and of all that is made from it. A sample may have several."""

    place: int  # of the sample that began it, which need not be the one that opened the image
    number: int
    next_stream: int = 0


@dataclass(slots=True)
class Streams:
    """Each step of a composition has the stream of its place, whether those before it were fused or not."""

    series: Series | None = None
    skipped: int = 0  # steps since the last that was fused


@dataclass(slots=True)
class Pending:
    source: Source
    steps: Steps
    size: ImageSize
    series: Series | None = None
    given: tuple[float, ...] = ()
    uses: int = 0  # images that were made from this one
    value: np.ndarray | None = None  # once it was computed by itself: laid out as a Source's pixels


def position_of(pending: Pending) -> int:
    """As in `draws_of`."""
    series = pending.series
    positions = pending.source.batch.job.positions
    if series is None:
        return int(positions[pending.source.place])
    return int(positions[series.place]) + (series.number << _SERIES_SHIFT)


def draws_of(pendings: list[Pending]) -> Draws:
    """They have the same steps."""
    batch = pendings[0].source.batch
    places = [(one.series or one.source).place for one in pendings]
    series = np.array([one.series.number if one.series else 0 for one in pendings], np.int64)
    given = np.array([one.given for one in pendings], np.float64) if pendings[0].given else None
    return Draws(batch.job.key, batch.positions(places, series), given)
