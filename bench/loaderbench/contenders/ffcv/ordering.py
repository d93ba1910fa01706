"""FFCV with the order of its samples in the caller's hands: in the file, and as the loader reads them."""

from collections.abc import Iterable
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
from ffcv import writer
from ffcv.fields import IntField

from loaderbench.contenders.contender import Batches, EpochLoader, Job
from loaderbench.contenders.ffcv.contender import array_shape
from loaderbench.contenders.ffcv.internals import build_loader, small_pages_allowed
from loaderbench.contenders.ffcv.pipelines import Pipelines
from loaderbench.contenders.ffcv.writing import BetonLayout
from loaderbench.contenders.prepared import untransformed
from loaderbench.system.progress import progress_stream


def write_in_order(dataset: Any, order: Iterable[int], path: Path, page_kib: int) -> int:
    """Write raw images of one size in this order, and return how many fill a page."""
    plain, shape, page = untransformed(dataset), array_shape(dataset), page_kib * 1024
    # Read and checked here, since the writer hangs when its worker raises.
    samples = [(np.atleast_3d(image), int(label)) for image, label in map(plain.__getitem__, order)]
    if any(pixels.shape != shape for pixels, _ in samples):
        raise ValueError("data has images of different sizes. Give images of one size.")
    image_bytes = int(np.prod(shape))
    if page < image_bytes or page_kib & (page_kib - 1):
        raise ValueError(f"page_kib is {page_kib}. Give a power of two that holds an image of {image_bytes:,} bytes.")
    with small_pages_allowed(), redirect_stderr(progress_stream()):
        # A second worker would fill pages of its own, in an order that changes from run to run.
        fields = {"image": BetonLayout(shape).field, "label": IntField()}
        writer.DatasetWriter(str(path), fields, page, num_workers=1).from_indexed_dataset(samples)
    return page // image_bytes


def ffcv_loader(path: Path, job: Job, batch_sampler: Any = None, **options: Any) -> Batches:
    """`ffcv.Loader(path, **options)`, with the job's batch size, seed and transform.

    A `batch_sampler` decides each epoch in place of `order`. Its batches must have the job's size.
    """
    pipelines = Pipelines(job, array_shape(job.dataset))
    if batch_sampler is None:
        return build_loader(path, job, pipelines, job.batches, **options)
    batches = len(batch_sampler)
    indices = np.zeros(batches * job.batch_size, np.int64)  # FFCV cuts each epoch to the length of these
    loader = build_loader(path, job, pipelines, batches, indices=indices, **options)
    return EpochLoader(lambda _: loader.in_order(np.concatenate(list(batch_sampler))), batches)
