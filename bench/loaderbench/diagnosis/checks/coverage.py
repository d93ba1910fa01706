"""Validation that leaves samples out, or counts some twice."""

import copy
from collections.abc import Iterator, Sized
from itertools import chain, compress
from typing import Any

import numpy as np
from torch.utils.data import DistributedSampler, RandomSampler, SequentialSampler, WeightedRandomSampler

from loaderbench.diagnosis.finding import Finding
from loaderbench.diagnosis.loader_adapter import Order
from loaderbench.diagnosis.rewiring import origins
from loaderbench.diagnosis.split import Split
from loaderbench.sampling.order import samplers_of

LEAST_COPIES = 0.005  # public datasets hold a few identical images, through no fault of a loader
_OVER_EVERYTHING = (SequentialSampler, RandomSampler, WeightedRandomSampler, DistributedSampler)


def check_coverage(val: Split, train: Split | None, size: int | None) -> Iterator[Finding]:
    if val.feed.tuple_size > 1:
        val.notes.append("Validation's coverage was not checked, since pairs and triplets repeat samples on purpose.")
        return
    if val.order is not None and val.order.complete:
        total, dropped, repeated = _by_sampler(val, val.order, train)
        dropped += _lost_in_collation(val, val.order)
    else:
        total, dropped, repeated = _by_count(val, size)
    if dropped > 0:
        yield Finding(
            "dropped-samples",
            f"Validation leaves out {dropped:,} of its {total:,} samples.",
            "Read each sample once: drop_last=False (FFCV's default is True), no random sampler, and no collate_fn "
            "that filters.",
            {"dropped": dropped, "samples": total},
        )
    copies = _copies(val)
    if repeated > 0 or copies > LEAST_COPIES * len(val.fed):
        repeated, total = (repeated, total) if repeated > 0 else (copies, len(val.fed))
        yield Finding(
            "duplicated-samples",
            f"Validation has {repeated:,} repeats among {total:,} samples, so some count more than once.",
            "Read each sample once. DistributedSampler pads the ranks with repeats, so give each rank "
            "range(rank, len(dataset), ranks). An IterableDataset must divide its samples by get_worker_info().",
            {"repeats": repeated, "samples": total},
        )


def _by_sampler(val: Split, order: Order, train: Split | None) -> tuple[int, int, int]:
    """The samples that should be read, how many of them are not, and how many reads are repeats."""
    dataset, samplers = val.feed.dataset, samplers_of(val.feed.loader.batch_sampler)
    sampler, indices = samplers[-1], order.indices
    if isinstance(sampler, DistributedSampler) and len(samplers) == 2:
        indices = np.concatenate([_of_rank(samplers[0], rank) for rank in range(sampler.num_replicas)])
    total = seen = len(np.unique(indices))
    if isinstance(sampler, _OVER_EVERYTHING):
        total = len(dataset)
    elif len(samplers) == 2 and isinstance(sampler, Sized):  # it may choose a part of the dataset on purpose
        total = seen + max(0, len(sampler) - len(indices))
    elif isinstance(dataset, Sized) and 0 < len(dataset) - seen < max(order.sizes) <= seen:
        total = seen if train is not None and train.feed.dataset is dataset else len(dataset)
    return total, total - seen, len(indices) - len(set(origins(dataset, indices)))


def _of_rank(batch_sampler: Any, rank: int) -> np.ndarray:
    twin = copy.copy(batch_sampler)
    twin.sampler = copy.copy(twin.sampler)
    twin.sampler.rank = rank
    return np.fromiter(chain.from_iterable(twin), np.int64)


def _lost_in_collation(val: Split, order: Order) -> int:
    """A batch's first dimension counts samples only if it never exceeds, and at times equals, the number asked for."""
    gaps = [order.sizes[number] - size for number, size in zip(val.visits, val.fed.sizes, strict=False)]
    return sum(gaps) if gaps and min(gaps) == 0 else 0


def _by_count(val: Split, size: int | None) -> tuple[int, int, int]:
    feed, fed = val.feed, val.fed
    if size is None and feed.ffcv is not None and not feed.ffcv.distributed:
        size = len(feed.ffcv.indices)
        return size, size % feed.ffcv.batch_size if feed.ffcv.drop_last else 0, size - len(set(feed.ffcv.indices))
    batched = feed.standard and feed.loader.batch_sampler is not None
    if size is None and batched and isinstance(feed.dataset, Sized):
        size = len(feed.dataset)
    if size is None or not fed.complete or not len(fed):
        reason = "pass val_size" if size is None else "it was not read to its end"
        val.notes.append(f"Validation was not checked for dropped samples: {reason}.")
        return len(fed), 0, 0
    return size, size - len(fed), len(fed) - size


def _copies(val: Split) -> int:
    """Samples that equal an earlier one in both input and target. Pairs may well share their first image."""
    fed = val.fed
    if not len(fed) or fed.other_inputs:
        return 0
    targets = [b""] * len(fed) if fed.targets is None else [row.tobytes() for row in fed.targets]
    keys = list(compress(zip(fed.digests, targets, strict=True), fed.distinctive))
    return len(keys) - len(set(keys))
