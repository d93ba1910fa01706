"""What this process may use of the machine."""

import os


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def local_ranks() -> int:
    """How many ranks torchrun has started on this machine."""
    return max(int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


def cores_per_rank(ranks: int | None = None) -> int:
    """`ranks` share this process's cores. By default, all that torchrun started here do."""
    return max(cores() // (ranks or local_ranks()), 1)
