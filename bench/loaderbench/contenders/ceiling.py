"""The copy ceiling: what it costs only to read uint8 pixels and write a batch of the job's shape and type."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from loaderbench.contenders.contender import Batches, Contender, EpochLoader, Job, UnsupportedError
from loaderbench.diagnosis.ffcv_epochs import torch_threads_kept


class CopyCeiling(Contender):
    """Reads the dataset's own bytes in storage order, and converts them into two buffers in turn."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        pixels = getattr(job.dataset, "data", None)
        if not isinstance(pixels, np.ndarray):
            raise UnsupportedError("The copy ceiling is measured on images held in an array.")
        self._source = torch.from_numpy(np.require(pixels, requirements=("C", "W"))).view(-1)

    def warm_up(self, workers: int) -> int:
        return 2

    def loader(self, workers: int) -> Batches:
        image = self.job.dataset[0][0]
        shape = (self.job.batch_size, *image.shape)
        size = math.prod(shape)
        copies = math.ceil(size / len(self._source))
        source = self._source if copies == 1 else self._source.repeat(copies)
        buffers = _buffers(shape, image.dtype)

        def epoch(number: int) -> Iterator[Any]:
            pieces = source[: len(source) // size * size].view(-1, *shape).unbind()
            labels = torch.zeros(shape[0], dtype=torch.int64)
            with torch_threads_kept():
                torch.set_num_threads(max(workers, 1))
                for batch in range(self.job.batches):
                    yield buffers[batch % 2].copy_(pieces[batch % len(pieces)]), labels

        return EpochLoader(epoch, self.job.batches)


@lru_cache(maxsize=4)
def _buffers(shape: tuple[int, ...], dtype: torch.dtype) -> tuple[torch.Tensor, ...]:
    """Two, since the loop still holds one batch while the next is made."""
    return tuple(torch.empty(shape, dtype=dtype) for _ in range(2))
