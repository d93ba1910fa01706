"""A batch of photos through a fused segment. Only what the segment reads, and the cache lacks, is decoded."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loaderbench.data.image_file import content_key
from loaderbench.data.jpeg.conformance import load_jpeg_kernels
from loaderbench.data.photos import DecodedPhoto, Photo, PhotoKey, UnreadableImageError, decode_quickly, key_of
from loaderbench.jit.buffers import Buffers
from loaderbench.loading.cache.kept import KeepingPhoto, load_gather_kernel, run_on_kept
from loaderbench.loading.cache.photo_cache import CHECKPOINTS, DECODED, RESULT, PhotoCache, Shelf
from loaderbench.loading.cache.varied import may_come_again
from loaderbench.randomness import Draws
from loaderbench.sampling.batch_indices import blame
from loaderbench.system.thread_pool import for_each
from loaderbench.transforms.pipeline import Images, Segment
from loaderbench.transforms.plan import Plan
from loaderbench.transforms.stage import BOX, ONLY_ROW
from loaderbench.transforms.steady import Cut, cut_of

_SMALL_PIXELS = 96 * 96  # up to here, a kernel call for each photo costs more than decoding all of it
_MOST_ENLARGED = 4  # times the area: past that, the photo itself is kept in place of its result
_NO_KEY = (0, 0)


def decode_photos(
    segment: Segment, photos: list[Any], draws: Draws, samples: Sequence[Any], cache: PhotoCache | None = None
) -> Images:
    """`photos` may be emptied as they are decoded. An error names the photo's entry of `samples`."""
    keys = [] if cache is None else [key_of(photo) or _NO_KEY for photo in photos]
    if cache is None or keys.count(_NO_KEY) == len(keys):
        return _decoded(segment, photos, draws, samples)
    cut = cut_of(segment.plan)
    results = None if cut is None else results_shelf(cache, cut)
    known = [key for key in keys if key is not _NO_KEY]
    if cut is not None and results and may_come_again(cache, results.store, _steps_key(cut), known):
        images = _through_results(segment, cut, results, photos, keys, draws, samples)
        if images is not None:
            return images
    decoded = cache.shelf(DECODED)
    checkpoints = cache.shelf(CHECKPOINTS)
    if decoded and checkpoints:
        places = decoded.places(keys)
        if (
            places[:, 0].all()
            and (images := run_on_kept(segment, segment.plan, decoded.store, places, draws)) is not None
        ):
            return images
        for at, (place, of_checkpoints) in enumerate(
            zip(places.tolist(), checkpoints.places(keys).tolist(), strict=True)
        ):
            if place[0]:
                photos[at] = DecodedPhoto(decoded.pixels(place))
            elif keys[at] is not _NO_KEY:
                photos[at] = KeepingPhoto(photos[at], keys[at], decoded, checkpoints, of_checkpoints)
    return _decoded(segment, photos, draws, samples)


def load_photo_kernels(whole: Plan, size: tuple[int, int], draws: Draws, cache: PhotoCache | None) -> None:
    """For forked workers to inherit: all that photos need in any epoch. `draws` is for one photo of this size."""
    load_jpeg_kernels()
    if cache is None:
        return
    cache.warm_up()
    load_gather_kernel()
    if cut := cut_of(whole):
        images = np.zeros((1, *size, whole.spec.channels), np.uint8).transpose(0, 3, 1, 2)
        for plan in cut.head, cut.tail:
            drawn = plan.draw(draws, *images.shape[2:])
            shape = 1, plan.channels, int(drawn.height), int(drawn.width)
            _, out = Buffers().images(shape, plan.dtype, plan.channels_last)
            for streaming in {False, plan is cut.tail}:
                plan.write_piece(images, ONLY_ROW, drawn.parameters, out, streaming)
            images = out


def results_shelf(cache: PhotoCache, cut: Cut) -> Shelf | None:
    return cache.shelf(RESULT, _steps_key(cut))


def _steps_key(cut: Cut) -> PhotoKey:
    return content_key(cut.description.encode())


class _OneByOne:
    """A plan's parameters for photos that differ in size."""

    def __init__(self, plan: Plan, draws: Draws, heights: np.ndarray, widths: np.ndarray) -> None:
        self.plan = plan
        self.drawn = plan.draw(draws, heights, widths)
        self._boxes = plan.reads(self.drawn, heights, widths).tolist()

    def write(self, photo: Photo, at: int, sample: Any, out: np.ndarray, streaming: bool) -> None:
        pixels, top, left = _pixels(photo, self._boxes[at], sample)
        parameters = [of_stage[at : at + 1] for of_stage in self.drawn.parameters]
        if top or left:  # now counted from the decoded part's corner
            parameters[0] = parameters[0].copy()
            parameters[0][0, BOX.top] -= top
            parameters[0][0, BOX.left] -= left
        self.plan.write_piece(pixels[None].transpose(0, 3, 1, 2), ONLY_ROW, parameters, out, streaming)


def _sizes(photos: list[Photo]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([photo.height for photo in photos]), np.array([photo.width for photo in photos])


def _decoded(segment: Segment, photos: list[Any], draws: Draws, samples: Sequence[Any]) -> Images:
    plan = segment.plan
    heights, widths = _sizes(photos)
    if len(photos) > 1 and heights[0] * widths[0] <= _SMALL_PIXELS and not (np.ptp(heights) or np.ptp(widths)):
        size = photos[0].height, photos[0].width
        images = np.stack([_pixels(photo, (0, 0, *size), samples[at])[0] for at, photo in enumerate(photos)])
        return segment.run(images.transpose(0, 3, 1, 2), np.arange(len(images)), plan.draw(draws, *size))
    return _one_by_one(segment, [_OneByOne(plan, draws, heights, widths)] * len(photos), photos, samples)


def _one_by_one(segment: Segment, runs: list[_OneByOne], photos: list[Any], samples: Sequence[Any]) -> Images:
    def write(part: slice, out: np.ndarray) -> None:
        streaming = segment.plan.streams(out)

        def write_one(at: int) -> None:
            photo = photos[at]
            photos[at] = None
            slot = at - part.start
            runs[at].write(photo, at, samples[at], out[slot : slot + 1], streaming)

        for_each(write_one, range(part.start, part.stop))

    return segment.make(len(photos), runs[0].drawn, write)


def _through_results(
    segment: Segment,
    cut: Cut,
    shelf: Shelf,
    photos: list[Any],
    keys: list[PhotoKey],
    draws: Draws,
    samples: Sequence[Any],
) -> Images | None:
    """Keep the head's results as far as there is room, and run the tail on them. None if they are not worth keeping."""
    places = shelf.places(keys)
    results: list[np.ndarray | None] = [None] * len(photos)  # of those that the memory did not take
    heights, widths = _sizes(photos)
    sizes = places[:, 1], places[:, 2]
    if not places[:, 0].all():
        head = _OneByOne(cut.head, draws, heights, widths)
        sizes = np.broadcast_to(head.drawn.height, len(photos)), np.broadcast_to(head.drawn.width, len(photos))
        if (sizes[0] * sizes[1] > _MOST_ENLARGED * heights * widths).all():
            return None
        missing = [at for at in np.flatnonzero(places[:, 0] == 0).tolist() if keys[at] is not _NO_KEY]

        def keep(number: int) -> None:
            at = missing[number]
            shape = 1, sizes[0].item(at), sizes[1].item(at), cut.head.channels
            if (loaded := shelf.load(keys[at])) is not None:
                results[at] = loaded if shelf.get(keys[at]) is None else None
                photos[at] = None
            elif shelf.wants(shape[1] * shape[2] * shape[3]):
                result = np.empty(shape, np.uint8)
                head.write(photos[at], at, samples[at], result.transpose(0, 3, 1, 2), streaming=False)
                results[at] = None if shelf.put(keys[at], result[0]) else result[0]
                photos[at] = None

        for_each(keep, range(len(missing)))
        places = shelf.places(keys)
    if places[:, 0].all() and (images := run_on_kept(segment, cut.tail, shelf.store, places, draws)) is not None:
        return images
    tail = _OneByOne(cut.tail, draws, *sizes)
    whole = _OneByOne(segment.plan, draws, heights, widths)
    runs = [whole] * len(photos)
    for at, place in enumerate(places.tolist()):
        if (pixels := shelf.pixels(place) if place[0] else results[at]) is not None:
            photos[at] = DecodedPhoto(pixels)
            runs[at] = tail
    return _one_by_one(segment, runs, photos, samples)


def _pixels(photo: Photo, box: Sequence[int], sample: Any) -> tuple[np.ndarray, int, int]:
    """A part of the photo that covers the box (top, left, bottom, right), and that part's top and left."""
    try:
        pixels, top, left = decode_quickly(photo, *box)
        if top + pixels.shape[0] < box[2] or left + pixels.shape[1] < box[3]:
            raise UnreadableImageError("It has fewer pixels than its header says. Replace or remove it.")
    except Exception as error:
        raise blame(error, sample) from error
    return pixels[: photo.height - top, : photo.width - left], top, left
