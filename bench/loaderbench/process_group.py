"""This process's place among the ranks."""

import os

import torch.distributed as dist


def has_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def place() -> tuple[int, int]:
    """Its rank and the number of ranks. Until there is a process group, they are the launcher's word."""
    if has_group():
        return dist.get_rank(), dist.get_world_size()
    ranks = int(os.environ.get("WORLD_SIZE") or 1)
    return int(os.environ.get("RANK") or 0) if ranks > 1 else 0, ranks


def on_many_ranks() -> bool:
    return place()[1] > 1
