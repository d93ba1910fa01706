"""What the loader needs from a dataset whose storage it reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import numpy as np

from loaderbench.loading.sources.fields import Column, Field
from loaderbench.sampling.batch_indices import SAMPLE, TARGET, BatchIndices, blame
from loaderbench.transforms.guard import Guard
from loaderbench.transforms.pipeline import Pipeline
from loaderbench.transforms.unfused import UnfusedRun

# What `prepare` gives, once the call beside it has been made. If that returns False, it is out of date.
Staged = tuple[Any, Callable[[], bool | None]]


class Source(ABC):
    size: int
    width: int  # fields a sample
    guard: Guard  # over what it was made from, but for the parts of a ConcatDataset
    pipeline: Pipeline | None = None
    decodes = False
    collates = False  # whether `prepare` gives the collated fields already
    has_parts = False
    calls_user_code = False  # then `sample_by_sample` takes the place of `finish`

    @abstractmethod
    def prepare(self, job: BatchIndices, rows: np.ndarray) -> Any:
        """The work that involves none of the user's code, and so may run on any thread."""

    @abstractmethod
    def finish(self, job: BatchIndices, rows: np.ndarray, prepared: Any, collated: bool) -> list[Column]:
        """The batch's fields. Unless `collated`, each is a list of exactly what the dataset would return."""

    def sample_by_sample(self, job: BatchIndices, rows: np.ndarray, prepared: Any, collated: bool) -> Iterator[Any]:
        """Each step runs all the user's code for one sample. One more step gives the batch's fields."""
        columns = self.finish(job, rows, prepared, collated)
        yield from repeat(None, len(rows))
        yield columns

    def stage(self, job: BatchIndices, rows: np.ndarray) -> Staged | None:
        """As much of `prepare` as reads no pixel, if it can be cut there."""
        return None

    def fingerprint(self, rows: np.ndarray, pixels: bool) -> Any:
        """A value that changes with what `prepare` reads for these rows. Without `pixels`, the bulk is left out."""
        return None

    def parts_changed(self, rows: np.ndarray | None) -> bool:
        """Ask the guards of the parts that hold these rows, or of all parts."""
        return False

    def leaves(self) -> list["Source"]:
        return [self]

    def with_leaves(self, change: Callable[["Source"], "Source"]) -> "Source":
        """The same rows, of other leaves."""
        return change(self)

    def read_ahead(self, rows: np.ndarray) -> None:  # noqa: B027
        """Hear that these rows come soon."""


class ImageSource(Source):
    """Samples of the form (transformed image, transformed target, extra fields...)."""

    pipeline: Pipeline

    def __init__(self, size: int, pipeline: Pipeline, fields: list[Field], dataset: Any) -> None:
        self.size = size
        self.width = 1 + len(fields)
        self.pipeline = pipeline
        self.target_transform = dataset.target_transform
        self.calls_user_code = self.target_transform is not None or not pipeline.first.last
        self._fields = fields
        self._dataset = dataset

    def finish(self, job: BatchIndices, rows: np.ndarray, prepared: Any, collated: bool) -> list[Column]:
        columns = [prepared if collated else self.pipeline.samples(prepared)]
        for field in self._fields:
            columns.append(field.column(job, rows, collated))
        return columns

    def image(self, job: BatchIndices, rows: np.ndarray, prepared: Any, at: int) -> Any:
        """One result of the first segment, for the unfused transform after it."""
        return prepared[at]

    def sample_by_sample(self, job: BatchIndices, rows: np.ndarray, prepared: Any, collated: bool) -> Iterator[Any]:
        if not self.calls_user_code:
            yield from super().sample_by_sample(job, rows, prepared, collated)
            return
        targets, *extras = (field.values(job, rows) for field in self._fields)
        run = UnfusedRun(self.pipeline, job, self.guard)
        fused = self.pipeline.first.last
        for at in range(len(job)):
            try:
                if run.outdated:
                    run.seed(SAMPLE, at)
                    run.results[at], targets[at], *_ = self._dataset[int(rows[at])]
                else:
                    if not fused:
                        run.transform(at, self.image(job, rows, prepared, at))
                    self._transform_target(run, targets, at)
            except Exception as error:
                if hasattr(error, "sample"):
                    raise
                raise blame(error, job.indices[at]) from error
            yield None
        images = run.finish(prepared if fused else None)
        yield [images if collated else self.pipeline.samples(images), targets, *extras]

    def _transform_target(self, run: UnfusedRun, targets: list[Any], at: int) -> None:
        if (transform := self._dataset.target_transform if run.outdated else self.target_transform) is not None:
            run.seed(TARGET, at)
            targets[at] = transform(targets[at])
            run.check()
