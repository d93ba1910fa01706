"""Reading the training or validation split for the checks, when one first asks for it."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.data import default_collate

from loaderbench.diagnosis.dataset_transforms import map_transforms, unchanged
from loaderbench.diagnosis.fields import Fields
from loaderbench.diagnosis.loader_adapter import LoaderAdapter, Order
from loaderbench.diagnosis.sample_statistics import MOST_SAMPLES, SampleStatistics, read_statistics
from loaderbench.torch_internals import tree_map_only

ONE_SHOT_SAMPLES = 10_000
_RUN_SAMPLES = 64


@dataclass
class SplitReader:
    """`seconds` limits each reading. Where the sampler is at hand, a reading cut short still spans the whole epoch."""

    adapter: LoaderAdapter
    fields: Fields
    seconds: float
    notes: list[str]

    @cached_property
    def order(self) -> Order | None:
        return self.adapter.order()

    @cached_property
    def batch_numbers(self) -> list[int]:
        """The numbers of the order's batches, as they are read: short runs, from all over the epoch."""
        sizes = self.order.sizes if self.order else []
        run = max(1, _RUN_SAMPLES // max(1, sizes[0])) if sizes else 1
        starts = np.random.default_rng(0).permutation(np.arange(0, len(sizes), run)).tolist()
        numbers = (number for start in starts for number in range(start, min(start + run, len(sizes))))
        return list(islice(numbers, MOST_SAMPLES))  # a reading stops there

    @cached_property
    def loaded(self) -> SampleStatistics:
        """The batches as the model gets them."""
        adapter = self.adapter
        if self.order is not None:
            adapter = adapter.copy_with(batch_sampler=self.order.batches(self.batch_numbers))
        most = ONE_SHOT_SAMPLES if adapter.one_shot else MOST_SAMPLES
        result = read_statistics(adapter.batches(), self.fields, self.seconds, most)
        if not result.batches:
            raise adapter.no_batches()
        result.complete &= self.order is None or self.order.complete
        return result

    @cached_property
    def stored(self) -> SampleStatistics | None:
        """Each sample once, in random order and before its transform. None if the dataset cannot give that."""
        if self.order is None:
            return None
        try:
            result = read_statistics(self._untransformed(self.order), self.fields, self.seconds)
        except Exception:  # the dataset's own code needs what its transform returns
            return None
        return result if len(result) else None

    def _untransformed(self, order: Order) -> Generator[Any, None, None]:
        dataset = map_transforms(self.adapter.dataset, lambda step: unchanged)
        indices = np.random.default_rng(0).permutation(np.unique(order.indices)).tolist()
        for start in range(0, len(indices), 32):
            samples = [tree_map_only(Image.Image, _pixels, dataset[index]) for index in indices[start : start + 32]]
            try:
                batches = [default_collate(samples)]
            except RuntimeError:  # several sizes
                batches = [default_collate([sample]) for sample in samples]
            yield from batches


def _pixels(image: Image.Image) -> np.ndarray:
    return np.array(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def unaugmented(train: SplitReader, val: SplitReader) -> tuple[SampleStatistics, SampleStatistics]:
    """Both splits before their transforms if they are stored alike, and otherwise both as they are loaded."""
    one = train.stored
    other = val.stored
    if one is not None and other is not None and (one.dtype, one.images) == (other.dtype, other.images):
        return one, other
    return train.loaded, val.loaded
