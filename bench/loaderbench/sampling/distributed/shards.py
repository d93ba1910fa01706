"""One rank's batch in a step."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from loaderbench.sampling.batch_indices import BATCH, BatchIndices
from loaderbench.sampling.distributed.sharder import Step


@dataclass(slots=True, kw_only=True)
class Shard(BatchIndices):
    """Its samples keep their positions in the global order, and with those their augmentations.

    MixUp and CutMix blend each sample with the one before it. For them a shard holds the sample before its first as
    well, at the place `guest`, and draws as the whole step would. The batch then loses that row.
    """

    step: BatchIndices
    guest: int | None = None

    def batch_seed(self, stream: int) -> int:
        return BatchIndices.batch_seed(self.step if stream == BATCH and self.guest is not None else self, stream)

    @property
    def own(self) -> slice:
        return slice(None) if self.guest is None else slice(1, None) if self.guest == 0 else slice(-1)


def shards(key: int, position: int, steps: Iterator[Step], mixes: bool) -> Iterator[BatchIndices]:
    for indices, own in steps:
        step = BatchIndices(key, range(position, position + len(indices)), indices)
        guest = None
        position += len(indices)
        if mixes and isinstance(own, slice) and 0 < own.stop - own.start < len(indices):
            guest = 0 if own.start else -1
            own = slice(own.start - 1, own.stop) if own.start else np.append(np.arange(own.stop), len(indices) - 1)
        batch = BatchIndices(key, step.positions[own], indices[own]) if isinstance(own, slice) else step.take(own)
        if len(batch):
            yield Shard(key, batch.positions, batch.indices, step=step, guest=guest)
