"""This process's place among the ranks."""

import os
from contextlib import suppress
from typing import Any

import torch.distributed as dist


def has_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def place() -> tuple[int, int]:
    """Its rank and the number of ranks. Until there is a process group, they are the launcher's word."""
    if has_group():
        return dist.get_rank(), dist.get_world_size()
    ranks = int(os.environ.get("WORLD_SIZE") or 1)
    return int(os.environ.get("RANK") or 0) if ranks > 1 else 0, ranks


def collectives_run() -> int:
    """How many collectives this rank has begun in the default group: a clock on which the ranks agree."""
    if has_group():
        group: Any = dist.group.WORLD
        with suppress(RuntimeError):  # a back end need not count them
            return group._get_sequence_number_for_group()
    return 0


def on_many_ranks() -> bool:
    return place()[1] > 1
