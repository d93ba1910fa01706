"""What the loader needs from a data set whose storage it reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from loaderbench.loading.job import TARGET, Job, run_seeded
from loaderbench.loading.randomness import borrowed_globals
from loaderbench.loading.transforms.pipeline import Pipeline

# One field of a batch: a tensor if it is collated already, else each sample's value.
Column = torch.Tensor | list[Any]


class Source(ABC):
    size: int
    width: int  # fields a sample
    pipeline: Pipeline | None = None
    decodes = False
    collates = False  # whether `prepare` gives the collated fields already

    @abstractmethod
    def prepare(self, job: Job, rows: np.ndarray) -> Any:
        """The work that involves none of the user's code, and so may run on any thread."""

    @abstractmethod
    def finish(self, job: Job, rows: np.ndarray, prepared: Any, collated: bool) -> list[Column]:
        """The batch's fields. Unless `collated`, each is a list of exactly what the data set would return."""

    def leaves(self) -> list["Source"]:
        return [self]

    def with_leaves(self, change: Callable[["Source"], "Source"]) -> "Source":
        """The same rows, of other leaves."""
        return change(self)

    def read_ahead(self, rows: np.ndarray) -> None:  # noqa: B027
        """Hear that these rows come soon."""


class Field:
    """A label or extra field. `value` is the data set's own way to read it; `values` allows reading many at once."""

    def __init__(self, values: Any, value: Callable[[int], Any]) -> None:
        self.value = value
        self._table: np.ndarray | None = None
        try:
            first, table = default_collate([value(0)]), np.asarray(values)
        except (TypeError, ValueError, RuntimeError, IndexError):  # not numbers: it is read one by one
            return
        if type(first) is torch.Tensor and first.shape[1:] == table.shape[1:] and table.dtype.kind in "biuf":
            self._dtype = first.numpy().dtype
            self._table = table if np.can_cast(table.dtype, self._dtype, "same_kind") else None

    def column(self, rows: np.ndarray, collated: bool) -> Column:
        if collated and self._table is not None:
            return torch.from_numpy(np.asarray(self._table[rows], self._dtype, "C"))
        return [self.value(row) for row in rows.tolist()]


class ImageSource(Source):
    """Samples of the form (transformed image, transformed target, extra fields...)."""

    pipeline: Pipeline

    def __init__(self, size: int, pipeline: Pipeline, fields: list[Field], target_transform: Any) -> None:
        self.size, self.width, self.pipeline = size, 1 + len(fields), pipeline
        self._fields, self.target_transform = fields, target_transform

    def finish(self, job: Job, rows: np.ndarray, prepared: Any, collated: bool) -> list[Column]:
        if self.pipeline.first.last and self.target_transform is None:
            images, fields = prepared, [field.column(rows, collated) for field in self._fields]
        else:
            with borrowed_globals():
                images, fields = self.transformed(job, rows, prepared), self._transformed_fields(job, rows, collated)
        return [images if collated else self.pipeline.samples(images), *fields]

    def transformed(self, job: Job, rows: np.ndarray, prepared: Any) -> Any:
        return self.pipeline.finish(job, prepared)

    def _transformed_fields(self, job: Job, rows: np.ndarray, collated: bool) -> list[Column]:
        target, *extras = self._fields
        targets = target.column(rows, collated and self.target_transform is None)
        if self.target_transform is not None:
            targets = run_seeded(self.target_transform, targets, job, TARGET)
        return [targets, *(field.column(rows, collated) for field in extras)]
