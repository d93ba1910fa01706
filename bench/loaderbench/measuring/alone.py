"""A contender with no model behind it: its best worker count, speed, first batch and memory."""

import mmap
import os
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from loaderbench.arguments import whole_number
from loaderbench.contenders.contender import Contender, UnsupportedError
from loaderbench.contenders.prepared import files_of
from loaderbench.parallel.collectives import gathered, wait_for_all
from loaderbench.results.record import Case
from loaderbench.system.disturbance import Watch
from loaderbench.system.memory import memory_in_use, peak_memory, release_memory
from loaderbench.system.timing import (
    Clock,
    Timing,
    drain,
    endless,
    finished_clock,
    time_epochs,
    time_fastest_epochs,
    time_windows,
)

SHORT_EPOCH = 3.0  # seconds
PART_OF_AN_EPOCH = "Timed on part of an epoch."


@dataclass(frozen=True)
class Effort:
    """How long to measure, in seconds.

    Each worker count gets `windows` steady windows. The best then runs `epochs` whole epochs, unless that is zero or
    an epoch would outlast `longest_epoch`; then its windows are the result.
    """

    window: float = 0.2
    windows: int = 3
    epochs: int = 3
    least: float = 2.0  # short epochs are repeated until they fill this
    longest_epoch: float = 30.0
    memory: float = 1.5  # the longest that the untimed epoch for peak memory lasts; 0 leaves it out
    first_batch: bool = True  # it means something only for the first loader of a process
    cold: bool = False  # empty the page cache of the files before each epoch
    fastest_of: float = 0.0  # if given, whole epochs run for this long, and the fastest few in a row are the result


@dataclass(frozen=True)
class _SweepPoint:
    timing: Timing
    first_batch: float
    start_disturbance: str
    fused: bool | None


def worker_choices(contender: Contender, workers: int | None) -> list[int]:
    """The count that was asked for, or all that are worth trying."""
    if workers is not None:
        workers = whole_number("workers", workers, 0, otherwise="None to try several")
    first, *others = gathered(contender.worker_counts() if workers is None else [workers])  # machines may differ
    return [count for count in first if all(count in counts for counts in others)]


def alone_worker_choices(contender: Contender, workers: int | None) -> list[int]:
    """Without a model to overlap, one worker does what none does, and hands the batch over too."""
    counts = worker_choices(contender, workers)
    return [0, *counts[2:]] if counts[:2] == [0, 1] and counts[2:] else counts


def measure_alone(
    contender: Contender, workers: int | None = None, effort: Effort | None = None, name: str = "alone"
) -> Case:
    """Prepare the contender and time it at `workers`, or at its best count. Imports are outside every figure.

    Several ranks load their shares side by side. Speed and memory are then of all together, and workers are a rank's.
    """
    effort, clock = effort or Effort(), finished_clock()
    counts = alone_worker_choices(contender, workers)
    preparation = contender.prepare()
    if effort.memory:
        release_memory()
    before = memory_in_use().held if effort.memory else 0

    watch = Watch(gathered)
    points = {count: _sweep_point(contender, count, effort, clock, watch) for count in counts}
    best = max(points, key=lambda count: points[count].timing.speed)
    timing, notes = points[best].timing, []
    fields: dict[str, Any] = {}
    if effort.first_batch:  # the first loader pays for compiling, and the best may have more workers to start
        slowest = max(gathered(points[counts[0]]) + gathered(points[best]), key=lambda point: point.first_batch)
        fields["first_batch_seconds"] = slowest.first_batch
        fields["start_disturbance"] = slowest.start_disturbance
    if preparation.path or preparation.seconds:
        fields["preparation_seconds"] = preparation.seconds
        fields["preparation_disturbance"] = preparation.disturbance
    if preparation.path:
        fields["file_bytes"] = preparation.size
    if effort.memory:
        readings = gathered(_memory(contender, best, effort.memory, before, clock))
        fields |= {name: sum(reading[name] for reading in readings) for name in readings[0]}

    whole_epochs = effort.epochs and len(contender.job.dataset) / timing.speed <= effort.longest_epoch
    if (effort.cold or whole_epochs) and len(counts) == 1:
        watch = Watch(gathered)  # the windows have decided nothing
    if effort.cold:
        timing = _together(_cold_epochs(contender, best, max(effort.epochs, 1), clock, watch))
    elif whole_epochs:
        timing = _together(_warm_epochs(contender, best, timing.speed, effort, clock, watch))
    elif effort.epochs:
        notes.append(PART_OF_AN_EPOCH)
    return Case(
        name=name,
        images=timing.images,
        epoch_images=contender.job.images,
        epoch_seconds=timing.seconds,
        workers=best,
        sweep={count: point.timing.speed for count, point in points.items()} if workers is None else {},
        tags=fusion_tags(points[best].fused),
        notes=tuple(dict.fromkeys([*contender.notes, *notes])),
        **watch.fields(),
        **fields,
    )


def fusion_tags(fused: bool | None) -> tuple[str, ...]:
    """None is of a loader that has no fused path."""
    return () if fused is None else ("fused" if fused else "unfused",)


def _together(timing: Timing) -> Timing:
    """Training is as slow as its slowest rank."""
    timings = gathered(timing)
    slowest = min(timings, key=lambda each: each.speed)
    return Timing(slowest.images * len(timings), slowest.seconds)


def _sweep_point(contender: Contender, workers: int, effort: Effort, clock: Clock, watch: Watch) -> _SweepPoint:
    """The windows are repeated all together, with their warm-up, since reading the machine's load is a pause."""
    starting = Watch()
    with starting.once():
        start = clock()
        loader = contender.loader(workers)
        first = endless(loader)
        taken = [next(first)]
        first_batch = clock() - start
    started = [first]
    wait_for_all()  # or a rank could be timed while another, still compiling, leaves it the machine

    def windows() -> Timing:
        """A repeat takes a new loader, since the ranks have left the last one in different epochs."""
        with closing(started.pop() if started else endless(contender.loader(workers))) as rest:
            batches = chain(iter([taken.pop()] if taken else []), rest)
            if effort.epochs and not effort.cold and _maps_pixels(contender):
                _touch_pages(batches, contender.job.batches, clock)
            warm_up = contender.warm_up(workers)
            return time_windows(batches, warm_up, max(workers, 1), effort.window, effort.windows, clock)

    timing = watch.repeat(windows)
    return _SweepPoint(_together(timing), first_batch, starting.disturbance, contender.fused(loader))


def _maps_pixels(contender: Contender) -> bool:
    job = contender.job
    stored = contender.prepare().path and (job.storage.format == "raw" or contender.keeps_pixels)
    return bool(stored) or isinstance(getattr(job.dataset, "data", None), np.memmap)


def _touch_pages(batches: Iterator[Any], length: int, clock: Clock) -> None:
    """A short epoch, as whole epochs get before they are timed. Or windows would time a new mapping's page faults."""
    end = clock() + 2 * SHORT_EPOCH
    for _ in islice(batches, length):
        if clock() > end:
            return


def _memory(contender: Contender, workers: int, seconds: float, before: int, clock: Clock) -> dict[str, int]:
    release_memory()
    with peak_memory() as peak:
        loader = contender.loader(workers)
        end = clock() + seconds
        for taken, _ in enumerate(loader, 1):
            if taken == len(loader) or (taken > 2 * contender.warm_up(workers) and clock() > end):
                peak.include(memory_in_use())  # while the workers and their buffers are still there
                break
    growth = max(peak.held - before, 0)
    return {"peak_memory_bytes": peak.held, "mapped_bytes": peak.mapped, "extra_memory_bytes": growth}


def _warm_epochs(
    contender: Contender, workers: int, speed: float, effort: Effort, clock: Clock, watch: Watch
) -> Timing:
    job, loader = contender.job, contender.loader(workers)
    if len(job.dataset) / speed < SHORT_EPOCH:  # here the first touch of each page of a mapped file would show
        drain(loader)
    else:
        drain(loader, contender.warm_up(workers))
        time.sleep((2 * workers + 1) * job.batch_size / speed)  # persistent workers finish what they had begun
    wait_for_all()
    if effort.fastest_of:
        return time_fastest_epochs(loader, effort.epochs, effort.fastest_of, clock, watch)
    return time_epochs(loader, effort.epochs, effort.least, clock, watch)


def _cold_epochs(contender: Contender, workers: int, count: int, clock: Clock, watch: Watch) -> Timing:
    pixels: Any = getattr(contender.job.dataset, "data", None)
    path = contender.prepare().path or getattr(pixels, "filename", None)
    if path is None or not hasattr(os, "posix_fadvise"):
        raise UnsupportedError("Cold reads are measured on prepared files and memory-mapped arrays, on Linux.")

    def epoch() -> Timing:
        release_memory()  # pages that an earlier loader still maps cannot be evicted
        loader = contender.loader(workers)
        if isinstance(pixels, np.memmap):
            cast(mmap.mmap, pixels.base).madvise(mmap.MADV_DONTNEED)  # nor can those of the dataset's own mapping
        _evict(Path(path))
        return time_epochs(loader, 1, 0, clock)

    timings = watch.series(epoch, lambda taken: len(taken) >= count)
    return Timing(timings[0].images, tuple(timing.seconds[0] for timing in timings))


def _evict(path: Path) -> None:
    """Drop a file or a folder from the page cache, which needs no privilege and touches no other file."""
    for file in files_of(path):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())  # pages that are not yet written would stay
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
