"""Running the kernels for pending images, as many at once as have the same steps."""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from loaderbench.data.photos import DecodedPhoto, decode_quickly
from loaderbench.jit.buffers import Buffers, FreshBuffers
from loaderbench.loading.decoding import decode_photos
from loaderbench.loading.deferred import warm_up
from loaderbench.loading.deferred.pending import BLOCK, Pending, Source, draws_of, position_of
from loaderbench.loading.deferred.steps import ImageSize, Steps
from loaderbench.randomness import Draws
from loaderbench.sampling.batch_indices import blame
from loaderbench.transforms.output_format import Format
from loaderbench.transforms.pipeline import Segment
from loaderbench.transforms.plan import Drawn, Plan
from loaderbench.transforms.stage import ONLY_ROW

AS_TRANSFORMED = Format()
FRESH = FreshBuffers()
SMALL_PIXELS = 96 * 96  # up to here, copying arrays side by side costs less than a kernel call for each
_MOST_FROM_BLOCKS = 32  # more images share the fixed cost of drawing well enough
_LEAST_STACKED = 8  # fewer of one size take less time with a kernel call each, on parameters that are drawn together


def compute(pendings: list[Pending], buffers: Buffers, output: Format = AS_TRANSFORMED) -> torch.Tensor:
    """N x C x H x W, of images that end with one size and type, and belong to one batch."""
    groups = _groups(pendings)
    if len(groups) == 1:
        return _alike(pendings, next(iter(groups))[1] is not None, buffers, output)
    plan = pendings[0].steps.plan(output)
    batch, _ = buffers.images((len(pendings), plan.channels, *pendings[0].size), plan.dtype, plan.channels_last)
    for (_, size), places in groups.items():
        batch[places] = _alike(
            [pendings[at] for at in places], size is not None, pendings[0].source.batch.scratch, output
        )
    return batch


def _groups(pendings: list[Pending]) -> dict[tuple[Steps, ImageSize | None], list[int]]:
    """The places of alike images, by their steps. Arrays that are to be copied side by side also share a size."""
    groups: dict[tuple[Steps, ImageSize | None], list[int]] = defaultdict(list)
    for at, one in enumerate(pendings):
        source = one.source
        stacks = source.pixels is not None and (math.prod(source.size) <= SMALL_PIXELS or not one.steps.start.pil)
        groups[one.steps, source.size if stacks else None].append(at)
    if len(groups) >= _LEAST_STACKED:
        for (steps, size), places in list(groups.items()):
            if size is not None and len(places) < _LEAST_STACKED and steps.start.pil:
                groups[steps, None] = sorted(groups[steps, None] + groups.pop((steps, size)))
    return groups


def compute_one(pending: Pending) -> np.ndarray:
    """Its pixels, laid out as a Source's. They are kept, and must not be changed while it is in use."""
    if pending.value is None:
        source = pending.source
        steps = pending.steps
        if source.pixels is not None and not steps.stages and steps.start.pil == steps.spec.pil:
            pending.value = source.pixels
        elif source.pixels is not None:
            pending.value = _laid_out(_from_array(pending, source.pixels), steps.spec.pil)
        else:
            pending.value = _laid_out(_by_itself(pending), steps.spec.pil)
    return pending.value


def _by_itself(pending: Pending) -> np.ndarray:
    source = pending.source
    if source.photo is not None and source.batch.cache is None and not pending.steps.stages:
        height, width = source.size
        return decode_quickly(source.photo, 0, 0, height, width)[0][None, :height, :width].transpose(0, 3, 1, 2)
    try:
        return compute([pending], FRESH).numpy()
    except Exception as error:
        if hasattr(error, "sample") and error.__cause__ is not None:  # whoever called users' code names the sample
            raise error.__cause__ from None
        raise


def compute_each(pendings: list[Pending]) -> None:
    """`compute_one` for many, which is quicker."""
    groups: dict[Any, list[Pending]] = defaultdict(list)
    for one in {id(one): one for one in pendings if one.value is None}.values():
        groups[one.steps, one.size, id(one.source.batch)].append(one)
    for (steps, *_), group in groups.items():
        if len(group) > 1:
            batch = compute(group, group[0].source.batch.scratch)
            pixels = batch.numpy()
            for at, one in enumerate(group):
                one.value = _laid_out(pixels[at : at + 1], steps.spec.pil).copy()


def _laid_out(batch: np.ndarray, pil: bool) -> np.ndarray:
    return batch[0].transpose(1, 2, 0) if pil else batch[0]


def _alike(pendings: list[Pending], stacks: bool, buffers: Buffers, output: Format) -> torch.Tensor:
    first = pendings[0]
    steps = first.steps
    if not steps.is_loaded:
        warm_up.note(first, output)
    segment = Segment(steps.plan(output), replace(steps.spec, kind=torch.Tensor), 0, True, buffers)
    sources = [one.source for one in pendings]
    try:
        if stacks:
            images = _side_by_side([source.pixels for source in sources], steps.start.pil)
            return segment.run(images, np.arange(len(sources)), _drawn(pendings, segment.plan))
        indices = first.source.batch.job.indices
        photos = [source.photo or DecodedPhoto(np.ascontiguousarray(source.pixels)) for source in sources]
        samples = [indices[source.place] for source in sources]
        return decode_photos(segment, photos, draws_of(pendings), samples, first.source.batch.cache)
    except ValueError as error:  # parameters are drawn for all at once: find the one at fault
        for at, source in enumerate(() if hasattr(error, "sample") else sources):
            try:
                segment.plan.draw(draws_of([pendings[at]]), *source.size)
            except ValueError as own_error:
                raise blame(own_error, source.batch.job.indices[source.place]) from own_error
        raise


def _side_by_side(arrays: list[Any], pil: bool) -> np.ndarray:
    """N x C x H x W, in the memory order that the first has."""
    if pil and not arrays[0].flags.c_contiguous:
        return _side_by_side([array.transpose(2, 0, 1) for array in arrays], pil=False)
    images = np.empty((len(arrays), *arrays[0].shape), arrays[0].dtype)
    np.concatenate(arrays, out=images.reshape(-1, *images.shape[2:]))
    return _channels_first(images, pil)


def _channels_first(images: np.ndarray, pil: bool) -> np.ndarray:
    return images.transpose(0, 3, 1, 2) if pil else images


def _from_array(pending: Pending, pixels: np.ndarray) -> np.ndarray:
    """The short way for one image, which is taken for every sample if users' code reads its pixels."""
    steps = pending.steps
    if not steps.is_loaded:
        warm_up.note(pending, AS_TRANSFORMED)
    plan = steps.plan(AS_TRANSFORMED)
    if plan.channels_last:
        out = np.empty((1, *pending.size, plan.channels), plan.dtype).transpose(0, 3, 1, 2)
    else:
        out = np.empty((1, plan.channels, *pending.size), plan.dtype)
    plan.write(_channels_first(pixels[None], steps.start.pil), ONLY_ROW, _drawn([pending], plan), out)
    return out


def _drawn(pendings: list[Pending], plan: Plan) -> Drawn:
    """The parameters of images of one size. A few take theirs from a block's."""
    first = pendings[0]
    if len(pendings) <= _MOST_FROM_BLOCKS and not first.given:
        number, at = divmod(position_of(first), BLOCK)
        if block := _drawn_block(plan, first.source, number):
            if len(pendings) == 1:
                return block[at : at + 1]
            rows = [position_of(one) - number * BLOCK for one in pendings]
            if 0 <= min(rows) <= max(rows) < BLOCK:
                return block[np.array(rows)]
    return plan.draw(draws_of(pendings), *first.source.size)


def _drawn_block(plan: Plan, source: Source, number: int) -> Drawn | None:
    """Steps and a size that come twice are worth drawing for a whole block of positions."""
    drawn = source.batch.drawn
    key = plan, source.size, number
    block = drawn.get(key)
    if block is None and key in drawn:
        positions = np.arange(number * BLOCK, (number + 1) * BLOCK)
        with suppress(ValueError):  # it may be another sample's
            block = plan.draw(Draws(source.batch.job.key, positions), *source.size)
    drawn[key] = block
    return block
