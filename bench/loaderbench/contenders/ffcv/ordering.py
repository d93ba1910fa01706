"""FFCV with the order of its samples in the caller's hands: in the file, and as the loader reads them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from ffcv import Loader, writer
from ffcv.fields import IntField

from loaderbench.contenders.contender import Batches, Job
from loaderbench.contenders.ffcv.contender import Epochs, array_shape, torch_threads_kept
from loaderbench.contenders.ffcv.pipelines import Pipelines
from loaderbench.contenders.ffcv.reuse import compiled_operations_reused
from loaderbench.contenders.ffcv.writing import Layout
from loaderbench.contenders.prepared import untransformed


def write_in_order(dataset: Any, order: Iterable[int], path: Path, page_kib: int) -> int:
    """Write raw images of one size in this order, and return how many fill a page.

    FFCV's writer refuses pages under 2 MiB, to suit huge pages of memory; its loader takes the size from the file.
    """
    plain, shape, page = untransformed(dataset), array_shape(dataset), page_kib * 1024
    # Read and checked here, since the writer hangs when its worker raises.
    samples = [(np.atleast_3d(image), int(label)) for image, label in map(plain.__getitem__, order)]
    if any(pixels.shape != shape for pixels, _ in samples):
        raise ValueError("data has images of different sizes. Give images of one size.")
    image_bytes = int(np.prod(shape))
    if page < image_bytes or page_kib & (page_kib - 1):
        raise ValueError(f"page_kib is {page_kib}. Give a power of two that holds an image of {image_bytes:,} bytes.")
    with patch.object(writer, "MIN_PAGE_SIZE", 0):
        # A second worker would fill pages of its own, in an order that changes from run to run.
        fields = {"image": Layout(shape).field, "label": IntField()}
        writer.DatasetWriter(str(path), fields, page, num_workers=1).from_indexed_dataset(samples)
    return page // image_bytes


def ffcv_loader(path: Path, job: Job, batch_sampler: Any = None, **options: Any) -> Batches:
    """`ffcv.Loader(path, **options)`, with the job's batch size, seed and transform.

    A `batch_sampler` decides each epoch in place of `order`. Its batches must have the job's size.
    """
    pipelines = Pipelines(job, array_shape(job.dataset))
    if batch_sampler is not None:  # FFCV cuts each epoch to the length of these
        options["indices"] = np.zeros(len(batch_sampler) * job.batch_size, np.int64)
    with torch_threads_kept(), compiled_operations_reused():
        loader = Loader(
            str(path),
            batch_size=job.batch_size,
            drop_last=job.drop_last,
            seed=job.seed * 10_000,  # FFCV adds the epoch
            pipelines={"image": pipelines.image, "label": pipelines.label},
            **options,
        )
    return Epochs(loader) if batch_sampler is None else _Sampled(Epochs(loader), batch_sampler)


@dataclass(frozen=True)
class _Sampled:
    epochs: Epochs
    batch_sampler: Any

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        return self.epochs.in_order(np.concatenate(list(self.batch_sampler)))
