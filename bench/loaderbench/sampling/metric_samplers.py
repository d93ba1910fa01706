"""Batch samplers for metric learning, which draw all of a batch's pairs or triplets in a few array operations."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence, Sized
from numbers import Integral
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.utils.data import Sampler

from loaderbench.arguments import whole_number
from loaderbench.randomness import Draws, below, derive


class _Classes:
    """The samples grouped by label, so that a partner is found by arithmetic and never by rejection."""

    def __init__(self, labels: ArrayLike) -> None:
        _, self.of, self.sizes = np.unique(_checked(labels), return_inverse=True, return_counts=True)
        if len(self.sizes) < 2:
            raise ValueError("labels has fewer than two classes, so there is no negative. Give two or more.")
        if self.sizes.max() < 2:
            raise ValueError("No two labels are equal, so there is no positive. Give each sample's class.")
        self.members = np.argsort(self.of, kind="stable")
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.places = np.argsort(self.members) - self.starts[self.of]  # each sample's, within its class

    def positives(self, anchors: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        own = self.of[anchors]
        sizes = self.sizes[own]
        return self.members[self.starts[own] + (self.places[anchors] + 1 + below(sizes - 1, uniform)) % sizes]

    def negatives(self, anchors: np.ndarray, for_class: np.ndarray, for_member: np.ndarray) -> np.ndarray:
        other = (self.of[anchors] + 1 + below(len(self.sizes) - 1, for_class)) % len(self.sizes)
        return self.members[self.starts[other] + below(self.sizes[other], for_member)]


class TupleSampler(Sampler[list[int]], ABC):
    width: int  # samples a tuple

    def __init__(
        self,
        labels: ArrayLike,
        batch_size: int,
        *,
        sampler: Sampler[int] | Sequence[int] | None = None,
        drop_last: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        self._classes = _Classes(labels)
        # Not `batch_size`: frameworks would take that for the length of a batch, and regroup the indices by it.
        self.anchors_per_batch = whole_number("batch_size", batch_size)
        self.drop_last = drop_last
        self.sampler = sampler
        self.generator = generator

    @property
    def anchors(self) -> int:
        """How many an epoch has."""
        return len(self._classes.of if self.sampler is None else cast(Sized, self.sampler))

    def __len__(self) -> int:
        whole, rest = divmod(self.anchors, self.anchors_per_batch)
        return whole + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        # One draw decides the epoch, so whoever can restore torch's generator can repeat it.
        key = int(torch.empty((), dtype=torch.int64).random_(generator=self.generator))
        order = self._anchors(key)
        size = self.anchors_per_batch
        for start in range(0, len(order) - (size - 1) * self.drop_last, size):
            anchors = order[start : start + size]
            # Ranks with one seed have other anchors, and so get other partners.
            draws = Draws(derive(key, int(anchors[0])), np.arange(start, start + len(anchors)))
            yield np.concatenate([anchors, *self._partners(anchors, draws.uniform(0, 4))]).tolist()

    def _anchors(self, key: int) -> np.ndarray:
        count = len(self._classes.of)
        if self.sampler is None:
            return np.random.RandomState(np.random.PCG64(key)).permutation(count)  # its stream is frozen
        order = np.fromiter(self.sampler, np.int64)
        if len(wrong := order[(order < 0) | (order >= count)]):
            raise IndexError(f"sampler gave the index {wrong[0]}, but there are {count} labels. Give one a sample.")
        return order

    @abstractmethod
    def _partners(self, anchors: np.ndarray, uniform: np.ndarray) -> list[np.ndarray]: ...


class TripletSampler(TupleSampler):
    """A `batch_sampler` whose batch is `batch_size` anchors, then their positives, then their negatives.

    Split a batch with `images.chunk(3)`. A positive is uniform among the other samples of the anchor's class, or the
    anchor itself if there is none. A negative is uniform in a uniformly drawn other class.

    Args:
        labels: each sample's class, in the dataset's order.
        batch_size: anchors in a batch.
        sampler: gives the anchors, as a DistributedSampler or `range(n)` does. By default each sample is the anchor
            once an epoch, in random order.
        drop_last: leave out a short last batch.
        generator: decides the order and the partners. None follows `torch.manual_seed`, or TensorizedLoader's `seed`.

    Example:
        ```python
        loader = lb.TensorizedLoader(train, batch_sampler=lb.TripletSampler(train.targets, 4))
        images, labels = next(iter(loader))
        anchors, positives, negatives = images.chunk(3)
        ```
    """

    width = 3

    def _partners(self, anchors: np.ndarray, uniform: np.ndarray) -> list[np.ndarray]:
        return [self._classes.positives(anchors, uniform[0]), self._classes.negatives(anchors, uniform[1], uniform[2])]


class PairSampler(TupleSampler):
    """A `batch_sampler` whose batch is `batch_size` anchors and then their partners. Split it with `chunk(2)`.

    A partner is a positive or a negative with equal chance: compare the labels to tell which. The arguments and the
    draws are those of `TripletSampler`.

    Example:
        ```python
        loader = lb.TensorizedLoader(train, batch_sampler=lb.PairSampler(train.targets, 4))
        images, labels = next(iter(loader))
        is_positive = torch.eq(*labels.chunk(2))
        ```
    """

    width = 2

    def _partners(self, anchors: np.ndarray, uniform: np.ndarray) -> list[np.ndarray]:
        positives = self._classes.positives(anchors, uniform[0])
        negatives = self._classes.negatives(anchors, uniform[1], uniform[2])
        return [np.where(uniform[3] < 0.5, positives, negatives)]


def _checked(labels: Any) -> np.ndarray:
    if isinstance(labels, torch.utils.data.Dataset):
        raise TypeError("labels is a dataset. Pass its labels, such as dataset.targets.")
    values = np.asarray(labels.detach().cpu() if isinstance(labels, torch.Tensor) else labels)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1:
        raise ValueError(f"labels has shape {values.shape}. Give one class a sample; for one-hot rows, their argmax.")
    if values.dtype.kind == "O":  # a table's column, which may have gaps
        valid = np.array([isinstance(value, str | Integral) for value in values], bool)
    else:
        valid = np.isfinite(values) & (values == np.floor(values)) if values.dtype.kind == "f" else np.array(True)
    if not valid.all():
        at = int(valid.argmin())
        raise ValueError(f"labels[{at}] is {values[at]}, which is no class. Give whole numbers or names.")
    return values
