"""What several notebooks do alike before and after they measure."""

from collections.abc import Sequence, Sized
from statistics import median
from typing import Any

import torch

from loaderbench.contenders.contender import Job
from loaderbench.diagnosis.profiler import TimeProfiler
from loaderbench.parallel.collectives import per_rank
from loaderbench.results.record import Case, Training
from loaderbench.system.process_group import rank_and_world_size
from loaderbench.training.figures import show_bars
from loaderbench.training.placement import Placement

MOST_BARS = 40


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


def show_speeds(loader: str, alone: Case | None, training: Training) -> None:
    """A loader's speed alone and in training, and what held training back."""
    if alone is None:
        return
    by_itself = alone.images / median(alone.epoch_seconds)
    in_training = training.images / median(epoch.seconds for epoch in training.timed_epochs or training.epochs)
    print(f"The {loader} loader gives {by_itself:,.0f} images a second alone, and {in_training:,.0f} in training.")
    if ratios := training.replay_ratios:
        limit = "The model is the limit" if median(ratios) >= 0.9 else "The loader holds training back"
        print(f"{limit}: it runs at {median(ratios):.0%} of the speed of replay, over {len(ratios)} pairs of blocks.")
    if training.straggler is not None:
        print(f"Rank {training.straggler} is the straggler: it waited least for the others.")


def show_cases(loader: str, cases: Sequence[Case], unit: str) -> None:
    """The cases' notes, and a bar for each of the slowest."""
    speeds = {case.name: case.images / median(case.epoch_seconds) for case in cases if case.status == "ok"}
    for message in dict.fromkeys(note for case in cases for note in (case.message, *case.notes) if note):
        print(message)
    print(f"The {loader} loader can do {len(speeds)} of the {len(cases)} cases.")
    if slowest := sorted(speeds, key=speeds.__getitem__)[:MOST_BARS]:
        print(f"Its slowest is {slowest[0]!r}, at {speeds[slowest[0]]:,.0f} {unit} a second.")
        show_bars({name: speeds[name] for name in slowest}, f"{unit} a second, slowest cases first", log=True)
