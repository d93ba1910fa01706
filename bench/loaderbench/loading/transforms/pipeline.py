"""A whole transform: fused segments, with whatever has no fast form run as it is between them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from loaderbench.loading.buffers import Buffers
from loaderbench.loading.job import Job, run_seeded
from loaderbench.loading.output import Format
from loaderbench.loading.transforms.form import Form, UnfusedError, describe
from loaderbench.loading.transforms.plan import Drawn, Plan, Step
from loaderbench.loading.transforms.translate import flatten, known, translate

# One tensor for a batch of tensors of one size, else a list of what the transform gives for each sample.
Images = Any


@dataclass(frozen=True)
class Segment:
    """Transforms that run fused, up to the one at `end`."""

    plan: Plan
    form: Form  # of its results
    end: int
    last: bool
    buffers: Buffers

    def make(self, count: int, drawn: Drawn, write: Callable[[slice, np.ndarray], None]) -> Images:
        """Allocate the results, and have `write` fill some samples' share of them."""
        height, width = drawn.height, drawn.width
        if drawn.ragged:
            height, width = np.broadcast_to(height, count), np.broadcast_to(width, count)
            if np.ptp(height) or np.ptp(width):
                singles = (self._fill(slice(at, at + 1), height[at], width[at], write) for at in range(count))
                return [self.form.unstack(single)[0] for single in singles]
            height, width = height[0], width[0]
        return self._results(self._fill(slice(0, count), height, width, write))

    def run(self, images: np.ndarray, rows: np.ndarray, drawn: Drawn) -> Images:
        if drawn.ragged:
            return self.make(len(rows), drawn, partial(self._write_part, images, rows, drawn))
        batch, out = self._allocate(len(rows), drawn.height, drawn.width)
        self.plan.write(images, rows, drawn, out)
        return self._results(batch)

    def _write_part(self, images: np.ndarray, rows: np.ndarray, drawn: Drawn, part: slice, out: np.ndarray) -> None:
        self.plan.write(images, rows[part], drawn[part], out)

    def _fill(self, part: slice, height: Any, width: Any, write: Callable[[slice, np.ndarray], None]) -> torch.Tensor:
        batch, out = self._allocate(part.stop - part.start, height, width)
        write(part, out)
        return batch

    def _allocate(self, count: int, height: Any, width: Any) -> tuple[torch.Tensor, np.ndarray]:
        plan = self.plan
        return self.buffers.images((count, plan.channels, int(height), int(width)), plan.dtype, plan.channels_last)

    def _results(self, batch: torch.Tensor) -> Images:
        return batch if self.last and not self.form.pil else self.form.unstack(batch)


class Pipeline:
    """What follows a transform that runs as it is depends on what that returns, so segments are planned on demand."""

    def __init__(self, transform: Any, form: Form, output: Format, buffers: Buffers) -> None:
        self.transforms = flatten(transform)
        self.reasons: dict[int, str | None] = {}  # why each transform met so far is not fused
        self._output, self._buffers = output, buffers
        self._segments: dict[tuple[int, Form], Segment] = {}
        self.first = self._segment(0, form)
        self.form = self.first.form  # of the last batch that came out as one tensor

    def _segment(self, start: int, form: Form) -> Segment:
        if (start, form) not in self._segments:
            steps: list[Step] = []
            result, end = form, start
            while end < len(self.transforms) and (translation := self._translate(end, result)):
                steps, result, end = steps + translation[0], translation[1], end + 1
            last = end == len(self.transforms)
            output = self._output if last and not result.pil else Format(channels_last=result.pil)
            plan = Plan(steps, form, result, output.dtype_for(result.dtype), output.channels_last)
            self._segments[start, form] = Segment(plan, result, end, last, self._buffers if last else Buffers())
        return self._segments[start, form]

    def _translate(self, at: int, form: Form | None) -> tuple[list[Step], Form] | None:
        try:
            translation = translate(self.transforms[at], form, stream=at)
        except UnfusedError as reason:
            self.reasons[at] = str(reason)
            return None
        self.reasons.setdefault(at, None)
        return translation

    def finish(self, job: Job, images: Images) -> Images:
        """Go on from the results of the first segment."""
        return images if self.first.last else self._as_it_is(job, images, self.first.end)

    def _as_it_is(self, job: Job, images: list[Any], start: int) -> Images:
        end = start + 1
        while end < len(self.transforms) and not known(self.transforms[end]):
            self._translate(end, None)
            end += 1
        transforms = self.transforms[start:end]

        def transform(image: Any) -> Any:
            for one in transforms:
                image = one(image)
            return image

        images = run_seeded(transform, images, job, stream=start)
        if end == len(self.transforms):
            return images
        groups = defaultdict(list)
        for at, image in enumerate(images):
            groups[describe(image)].append(at)
        if len(groups) == 1:
            return self._fused(job, images, end, *groups)
        for description, members in groups.items():
            results = self._fused(job.take(members), [images[at] for at in members], end, description)
            for at, result in zip(members, self.samples(results), strict=True):
                images[at] = result
        return images

    def _fused(self, job: Job, images: list[Any], start: int, description: tuple[Form, Any] | None) -> Images:
        if description is None:
            self._translate(start, None)
            return self._as_it_is(job, images, start)
        segment = self._segment(start, description[0])
        if segment.end > start:
            pixels = description[0].stack(images)
            results = segment.run(pixels, np.arange(len(job)), segment.plan.draw(job.draws(), *pixels.shape[2:]))
            if segment.last:
                self.form = segment.form
                return results
            images = results
        return self._as_it_is(job, images, segment.end)

    def samples(self, images: Images) -> list[Any]:
        return images if isinstance(images, list) else self.form.unstack(images)
