"""From a job to a batch: straight from the data set's storage where it is known, else through `__getitem__`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset, default_collate

from loaderbench.loading.buffers import Buffers
from loaderbench.loading.job import BATCH, COLLATE, SAMPLE, Job, blame, run_seeded
from loaderbench.loading.output import Format
from loaderbench.loading.randomness import borrowed_globals, seed_globals
from loaderbench.loading.sources.concat import all_rows, checked_rows
from loaderbench.loading.sources.recognise import UnrecognisedError, recognise
from loaderbench.loading.sources.source import ImageSource, Source
from loaderbench.loading.transforms.mix import Mix
from loaderbench.loading.transforms.pipeline import Pipeline

# Rows and the source's work on them; or a batch that is whole already; or None, to go through `__getitem__`.
Prepared = tuple[np.ndarray, Any] | list[torch.Tensor] | None


@dataclass(frozen=True)
class Request:
    """Everything that decides what a job's batch holds."""

    dataset: Any
    batched: bool
    collate_fn: Callable[[Any], Any]
    batch_transform: Callable[..., Any] | None
    output: Format
    skip_bad: bool


@dataclass(slots=True)
class Fetched:
    """The samples of a job that could be read, the work done on them so far, and why the others were skipped."""

    job: Job
    work: Any
    skipped: dict[Any, str] = field(default_factory=dict)


class Fetcher:
    def __init__(self, request: Request, buffers: Buffers, pipeline: Callable[..., Pipeline] = Pipeline) -> None:
        self.request, self.collate_fn = request, request.collate_fn
        self.mix = Mix.of(request.batch_transform)
        self.collated = request.collate_fn is default_collate
        plain = self.collated and request.batch_transform is None
        # Users' code that sees the batch must see it as DataLoader would give it.
        output = request.output if plain else Format()
        self._converts = request.output != Format()
        self.source: Source | None = None
        self.reason = "batch_size is None"  # why there is no source
        if request.batched:
            try:
                self.source = recognise(
                    request.dataset, lambda transform, form: pipeline(transform, form, output, buffers)
                )
            except UnrecognisedError as reason:
                self.reason = str(reason)

        self.leaves = [] if self.source is None else self.source.leaves()
        ours = all(isinstance(leaf, ImageSource) and leaf.target_transform is None for leaf in self.leaves)
        self._mixes_ahead = ours and not self.runs_user_code
        self._whole_ahead = plain and self.source is not None and self.source.collates
        self._order: tuple[Any, bool] = (None, False)  # the array that batches are cut from, and if it is all in range

    @property
    def pipelines(self) -> list[Pipeline]:
        return [leaf.pipeline for leaf in self.leaves if leaf.pipeline is not None]

    @property
    def runs_user_code(self) -> bool:
        """Whether a batch's main work needs the GIL and the global generators, so that only processes can share it."""
        return self.source is None or not self.collated or not all(one.first.last for one in self.pipelines)

    @property
    def shares(self) -> bool:
        """Whether nearly all of a batch's work is one plan's kernel calls, which a crew can share."""
        if (
            len(self.leaves) != 1
            or not self._mixes_ahead
            or (self.request.batch_transform is not None and self.mix is None)
        ):
            return False
        return not (self.leaves[0].decodes or self.pipelines[0].first.form.pil)

    def read_ahead(self, job: Job) -> None:
        if self.source is not None and self.source.decodes and (rows := self._rows(job)) is not None:
            self.source.read_ahead(rows)

    def warm_up(self, job: Job) -> None:
        """Run a job's first sample through its transform, which plans every segment and loads its kernels."""
        job = job.take([0])
        if self.source is not None and isinstance(prepared := self._prepare(job), tuple):
            self.source.finish(job, *prepared, collated=True)

    def prepare(self, job: Job) -> Fetched:
        """The first half of the work. It runs none of the user's code, and is safe on any thread."""
        if self.request.skip_bad:
            return self._skipping(job, self._prepare, {})
        return Fetched(job, self._prepare(job), {})

    def finish(self, prepared: Fetched) -> Fetched:
        if self.request.skip_bad:
            return self._skipping(prepared.job, partial(self._finish_part, prepared), prepared.skipped)
        if self._converts or type(prepared.work) is not list:
            prepared.work = self._finish(prepared.job, prepared.work)
        return prepared

    def _finish_part(self, prepared: Fetched, job: Job) -> Any:
        return self._finish(job, prepared.work if job is prepared.job else self._prepare(job))

    def _skipping(self, job: Job, work: Callable[[Job], Any], skipped: dict[Any, str]) -> Fetched:
        while len(job) or not skipped:
            try:
                return Fetched(job, work(job), skipped)
            except OSError as error:
                if not hasattr(error, "sample"):
                    raise
                index = error.sample.item() if isinstance(error.sample, np.generic) else error.sample
                skipped[index] = str(error.__cause__)
                job = job.take([at for at, other in enumerate(job.indices) if other != index])
        return Fetched(job, None, skipped)

    def _rows(self, job: Job) -> np.ndarray | None:
        """The job's rows of the source, or None if it has to go through `__getitem__`."""
        if self.source is None:
            return None
        indices = job.indices
        if type(indices) is np.ndarray and indices.strides == (8,):  # an epoch's order is checked once, not by batch
            order, in_range = self._order
            if indices.base is not order:
                self._order = order, in_range = indices.base, all_rows(indices.base, self.source.size)
            if in_range:
                return indices
        indices = np.asarray(indices)
        if indices.ndim != 1 or indices.dtype.kind not in "iu":
            return None
        return checked_rows(np.ascontiguousarray(indices, np.int64), self.source.size)

    def _prepare(self, job: Job) -> Prepared:
        rows = self._rows(job)
        if self.source is None or rows is None:
            return None
        try:
            work = self.source.prepare(job, rows)
        except ValueError as error:  # parameters are drawn for many samples at once: find the one at fault
            for at in range(0 if hasattr(error, "sample") else len(job)):
                try:
                    self.source.prepare(job.take([at]), rows[at : at + 1])
                except ValueError as own_error:
                    raise blame(own_error, job.indices[at]) from own_error
            raise
        if self._whole_ahead:
            return work
        if self.mix is not None and self._mixes_ahead:
            columns: list[Any] = self.source.finish(job, rows, work, collated=True)
            if self.mix.takes(columns):
                return self.mix.apply(columns[0], columns[1], job.batch_seed(BATCH))
        return rows, work

    def _finish(self, job: Job, prepared: Prepared) -> Any:
        if isinstance(prepared, list):
            return self.request.output.convert(prepared)
        if self.source is None or prepared is None:
            with borrowed_globals():
                batch = self._collate(job, self._samples(job))
        elif self.collated:
            batch = self.source.finish(job, prepared[0], prepared[1], True)
            for column in batch:
                if type(column) is not torch.Tensor:
                    batch = [one if type(one) is torch.Tensor else self.collate_fn(tuple(one)) for one in batch]
                    break
        else:
            columns = self.source.finish(job, *prepared, collated=False)
            with borrowed_globals():
                batch = self._collate(job, list(zip(*columns, strict=True)))
        if self.request.batch_transform is not None:
            if self.mix is not None and self.collated and self.mix.takes(batch):
                batch = self.mix.apply(batch[0], batch[1], job.batch_seed(BATCH))
            else:
                with borrowed_globals():
                    seed_globals(job.batch_seed(BATCH))
                    batch = transform_batch(self.request.batch_transform, batch)
        return self.request.output.convert(batch)

    def _collate(self, job: Job, samples: Any) -> Any:
        if not self.collated and self.request.batched:
            seed_globals(job.batch_seed(COLLATE))
        return self.collate_fn(samples)

    def _samples(self, job: Job) -> Any:
        dataset = self.request.dataset
        indices = job.indices.tolist() if isinstance(job.indices, np.ndarray) else job.indices
        if self.request.batched and _reads_batches(dataset):
            seed_globals(job.batch_seed(SAMPLE))
            try:
                return dataset.__getitems__(indices)
            except Exception as error:
                error.add_note(f"The data set failed on the batch of samples {indices}.")
                raise
        samples = run_seeded(dataset.__getitem__, indices, job, SAMPLE)
        return samples if self.request.batched else samples[0]


def transform_batch(transform: Callable[..., Any], batch: Any) -> Any:
    """Call it with the batch's fields, as MixUp and CutMix are called."""
    if type(batch) not in (list, tuple):
        return transform(batch)
    result = transform(*batch)
    return list(result) if type(result) is tuple else result


def _reads_batches(dataset: Any) -> bool:
    """Whether it has a `__getitems__` of its own. Subset's only hands on, or loops."""
    while isinstance(dataset, Subset) and type(dataset).__getitems__ is Subset.__getitems__:
        dataset = dataset.dataset
    return bool(getattr(dataset, "__getitems__", None))
