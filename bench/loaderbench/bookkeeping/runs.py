"""What several notebooks do alike before and after they measure."""

from collections.abc import Sized
from typing import Any

import torch

from loaderbench.contenders.contender import Job
from loaderbench.diagnosis.profiler import TimeProfiler
from loaderbench.parallel.collectives import per_rank
from loaderbench.reporting.estimate import estimate_of, too_noisy
from loaderbench.reporting.readings import case_reading
from loaderbench.results.record import Case
from loaderbench.system.process_group import rank_and_world_size
from loaderbench.training.figures import show_bars
from loaderbench.training.placement import Placement


def training_job(train: Sized, batch_size: int, seed: int, place: Placement, **fields: Any) -> Job:
    """Shuffled, whole batches, of which each rank gets its part."""
    _, ranks = rank_and_world_size(grouped=True)
    fields |= {"seed": seed, "ranks": ranks, "device": place.device, "channels_last": place.channels_last}
    return Job(train, per_rank(batch_size, len(train)), shuffle=True, drop_last=True, **fields)


def seed_rank(seed: int) -> None:
    """Seed torch so that no two ranks draw the same augmentation."""
    rank, ranks = rank_and_world_size(grouped=True)
    torch.manual_seed(seed * ranks + rank)


def show_profile(profiler: TimeProfiler) -> None:
    """The profiler's table, and a bar for each bucket that took over half a percent."""
    print(profiler)
    show_bars({name: s for name, s in profiler.seconds.items() if s > profiler.wall_seconds / 200}, "seconds")


def show_alone(alone: Case) -> None:
    """A loader's speed with no model behind it, and what it took to start."""
    if reading := case_reading(alone, "alone"):
        speed = estimate_of({0: reading})
        figure = f"{speed.value:,.0f} images a second alone, with {alone.workers} workers"
        print(too_noisy(speed.noise) if speed.noise else figure)
    if alone.first_batch_seconds is not None and not alone.start_disturbance:
        print(f"{alone.first_batch_seconds:.2f} s to the first batch")
    if alone.peak_memory_bytes:
        print(f"{alone.peak_memory_bytes / 2**20:,.0f} MiB at most")
