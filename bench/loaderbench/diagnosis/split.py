"""The evidence about one loader, gathered when a check first asks for it."""

from collections.abc import Generator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image
from torch.utils._pytree import tree_map_only
from torch.utils.data import default_collate

from loaderbench.diagnosis.fields import Fields
from loaderbench.diagnosis.loader_adapter import Feed, Order
from loaderbench.diagnosis.rewiring import rewired, unchanged
from loaderbench.diagnosis.sample_statistics import MOST_SAMPLES, Survey, survey

ONE_SHOT_SAMPLES = 10_000
_RUN_SAMPLES = 64


class Split:
    """`seconds` limits each reading. Where the sampler is at hand, a reading cut short still spans the whole epoch."""

    def __init__(self, feed: Feed, fields: Fields, seconds: float, notes: list[str]) -> None:
        self.feed, self.fields, self.seconds, self.notes = feed, fields, seconds, notes

    @cached_property
    def order(self) -> Order | None:
        return self.feed.order()

    @cached_property
    def visits(self) -> list[int]:
        """The numbers of the order's batches, as they are read: short runs, from all over the epoch."""
        sizes = self.order.sizes if self.order else []
        run = max(1, _RUN_SAMPLES // max(1, sizes[0])) if sizes else 1
        starts = np.random.default_rng(0).permutation(np.arange(0, len(sizes), run)).tolist()
        numbers = (number for start in starts for number in range(start, min(start + run, len(sizes))))
        return list(islice(numbers, MOST_SAMPLES))  # a reading stops there

    @cached_property
    def fed(self) -> Survey:
        """The batches as the model gets them."""
        feed = self.feed
        if self.order is not None:
            feed = feed.but(batch_sampler=self.order.batches(self.visits))
        result = survey(feed.batches(), self.fields, self.seconds, ONE_SHOT_SAMPLES if feed.one_shot else MOST_SAMPLES)
        if not result.batches:
            raise no_batches(feed)
        result.complete &= self.order is None or self.order.complete
        return result

    @cached_property
    def stored(self) -> Survey | None:
        """Each sample once, in random order and before its transform. None if the dataset cannot give that."""
        if self.order is None:
            return None
        try:
            result = survey(self._untransformed(self.order), self.fields, self.seconds)
        except Exception:  # the dataset's own code needs what its transform returns
            return None
        return result if len(result) else None

    def _untransformed(self, order: Order) -> Generator[Any, None, None]:
        dataset = rewired(self.feed.dataset, lambda step: unchanged)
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


def unaugmented(train: Split, val: Split) -> tuple[Survey, Survey]:
    """Both splits before their transforms if they are stored alike, and otherwise both as they are fed."""
    one, other = train.stored, val.stored
    if one is not None and other is not None and (one.dtype, one.images) == (other.dtype, other.images):
        return one, other
    return train.fed, val.fed


def no_batches(feed: Feed) -> ValueError:
    return ValueError(
        f"{feed.name} gives no batch. Pass a fresh generator, or a batch_size no larger than the dataset."
    )
