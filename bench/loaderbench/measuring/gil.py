"""The time for which loading one sample holds the GIL. Its inverse bounds one process, however many cores it has.

The loader runs in one thread on one core. On another core, a probe sleeps for random times. If the GIL is held when it
wakes, it must block a second time, and Linux counts that as a further voluntary context switch. Wake-ups that form a
Poisson process see the GIL held in the share of the time for which it is held.
"""

import os
import random
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from statistics import median
from typing import Any

from loaderbench.contenders.contender import Contender, UnsupportedError
from loaderbench.measuring.alone import Effort
from loaderbench.results.record import Case
from loaderbench.system.disturbance import Watch
from loaderbench.system.machine import cores
from loaderbench.system.timing import drain, endless

MEAN_SLEEP = 0.0005  # seconds


@dataclass(frozen=True)
class Probe:
    late: float  # seconds beyond the sleep that was asked for
    blocked: bool


def measure_gil(contender: Contender, workers: int | None, effort: Effort, name: str) -> Case:
    """The speed is that of one core with no workers, under the probe."""
    if sys.platform != "linux" or cores() < 2 or not contender.workers_optional:
        raise UnsupportedError("The GIL is probed on Linux with two cores or more, for a loader without workers.")
    *_, loading_core, probing_core = sorted(os.sched_getaffinity(0))
    watch = Watch()
    with _on_core(loading_core):
        loader = contender.loader(0)
        if contender.job.cache:
            drain(loader)
        with closing(endless(loader)) as batches:
            drain(batches, contender.warm_up(0))
            images, seconds, probes = watch.repeat(lambda: _probed_window(batches, effort.window, probing_core))
    kept = ["A later epoch, with the cache on."] if contender.job.cache else []
    notes = (*contender.notes, "On one core, with no workers.", *kept)
    held = seconds * held_share(probes) / images
    timing: dict[str, Any] = {"images": images, "epoch_seconds": (seconds,), "gil_seconds": held}
    return Case(name=name, workers=0, notes=notes, **timing | watch.fields())


def _probed_window(batches: Iterator[Any], window: float, core: int) -> tuple[int, float, list[Probe]]:
    with probing(core) as probes:
        start = time.perf_counter()
        images = drain(batches, 1)
        while time.perf_counter() - start < window:
            images += drain(batches, 1)
        seconds = time.perf_counter() - start
    return images, seconds, probes


def held_share(probes: Sequence[Probe]) -> float:
    """Each probe stands for one mean interval. None is sent while one waits, so that wait is added to the held time."""
    latency = median([probe.late for probe in probes if not probe.blocked] or [0.0])
    interval = MEAN_SLEEP + latency
    waits = [max(probe.late - latency, 0) for probe in probes if probe.blocked]
    return (len(waits) * interval + sum(waits)) / (len(probes) * interval + sum(waits))


@contextmanager
def probing(core: int) -> Iterator[list[Probe]]:
    """Yields the probes, which are complete when the block ends."""
    probes: list[Probe] = []
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(_probe, core, probes, done)
        try:
            yield probes
        finally:
            done.set()
        running.result()


def _probe(core: int, probes: list[Probe], done: threading.Event) -> None:
    import resource

    sleeps = random.Random(0)
    with _on_core(core):
        while not (probes and done.is_set()):
            asked = sleeps.expovariate(1 / MEAN_SLEEP)
            switches = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
            start = time.perf_counter()
            time.sleep(asked)
            late = time.perf_counter() - start - asked
            probes.append(Probe(late, resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - switches > 1))


@contextmanager
def _on_core(core: int) -> Iterator[None]:
    """For the calling thread, and those that it starts."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
