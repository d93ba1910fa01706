"""Sharing values and work among the ranks. Every rank must make the same calls; on one rank they cost nothing."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import torch.distributed as dist  # not ignite's: importing that would count in every contender's memory
from torch import Tensor

from loaderbench.system.process_group import rank_and_world_size

Value = TypeVar("Value")
Items = TypeVar("Items", bound=Sequence[Any] | Tensor)


def rank_count() -> int:
    return rank_and_world_size(grouped=True)[1]


def own_rank() -> int:
    return rank_and_world_size(grouped=True)[0]


def wait_for_all() -> None:
    if rank_count() > 1:
        dist.barrier()


def gathered(value: Value) -> list[Value]:
    """Each rank's value, by rank."""
    values = [value] * rank_count()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def from_first(function: Callable[[], Value]) -> Value:
    """Only rank 0 calls the function. Every rank gets its result, or raises its error."""
    if rank_count() == 1:
        return function()
    outcome: list[Any] = [None, None]
    if own_rank() == 0:
        try:
            outcome[0] = function()
        except Exception as error:
            outcome[1] = error
    dist.broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]


def own_share(items: Items) -> Items:
    """Every item falls to exactly one rank, so a share may be shorter than another, or empty."""
    return cast(Items, items[own_rank() :: rank_count()])


def per_rank(batch_size: int, samples: int | None = None) -> int:
    """A rank's part of a global batch, which is cut down to fit a training set of `samples`."""
    ranks = rank_count()
    if batch_size % ranks:
        raise ValueError(f"batch_size is {batch_size}, which {ranks} ranks cannot share. Give a multiple of {ranks}.")
    if samples is not None and samples < ranks:
        raise ValueError(f"ranks is {ranks}, and there are {samples} training samples. Use fewer ranks, or more data.")
    return min(batch_size, samples or batch_size) // ranks
