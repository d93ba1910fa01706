"""A loader of ids with no model behind it."""

import time
from typing import Any

from loaderbench.parallel.collectives import gathered
from loaderbench.results.record import Case
from loaderbench.system.disturbance import Watch
from loaderbench.system.timing import endless, time_windows


def measure_ids(loader: Any, window: float = 0.05) -> Case:
    """Windows of many whole epochs, since one takes microseconds. Call it on every rank: their speeds add up."""
    watch = Watch(gathered)
    timing = watch.repeat(
        lambda: time_windows(((ids,) for ids in endless(loader)), 1, len(loader), window, 5, time.perf_counter)
    )
    scale = sum(gathered(timing.speed)) / timing.speed
    return Case(images=round(timing.images * scale), epoch_seconds=timing.seconds, workers=0, **watch.fields())
