"""A loader that keeps something between epochs: its first epoch, its later ones, and the memory that they take."""

from contextlib import closing
from dataclasses import replace
from statistics import median, median_low
from typing import Any

from loaderbench.contenders.contender import Contender
from loaderbench.contenders.tensorized import TensorizedContender
from loaderbench.measuring.alone import Effort, measure_alone
from loaderbench.parallel.collectives import gathered
from loaderbench.results.record import KEEPS_CHECKPOINTS, KEEPS_PIXELS, Case
from loaderbench.system.disturbance import Watch
from loaderbench.system.memory import memory_in_use, peak_memory, release_memory
from loaderbench.system.timing import Timing, drain, finished_clock, time_epochs, time_fastest_epochs

LEAST_BUDGET = 1 << 20  # bytes; the loader refuses a smaller cache


def measure_first_and_later(
    contender: Contender, workers: int | None = None, effort: Effort | None = None, name: str = "alone"
) -> Case:
    """As `measure_alone`, whose epochs are the later ones. A peer's first epoch includes filling its store."""
    effort = effort or Effort()
    if isinstance(contender, TensorizedContender) and contender.job.cache:
        return _measure_cache(contender, workers, effort, name)
    case = measure_alone(contender, workers, effort, name)
    if not contender.keeps_pixels:
        return case
    epoch = median(case.epoch_seconds) * contender.job.images / case.images
    return _updated(case, first_epoch_seconds=[contender.prepare().seconds + epoch], tags=[*case.tags, KEEPS_PIXELS])


def _measure_cache(contender: TensorizedContender, workers: int | None, effort: Effort, name: str) -> Case:
    """Each round takes an epoch with the cache off, then a new loader's first epoch, then its later ones."""
    job = contender.job
    uncached = TensorizedContender(replace(job, cache=False))
    plain = measure_alone(uncached, workers, replace(effort, epochs=0, memory=0), name)
    workers = plain.workers or 0
    clock = finished_clock()
    with closing(contender.loader(workers)) as loader:
        for _ in range(2):  # the same few batches twice load the kernels that fill the cache, and those that read it
            loader.set_epoch(0)
            drain(loader, contender.warm_up(workers))

    rounds = max(effort.epochs, 1)
    watch = Watch(gathered)

    def without_cache() -> tuple[float, ...]:
        with closing(uncached.loader(workers)) as loader:
            return time_epochs(loader, 1, 0, clock).seconds

    def with_cache() -> tuple[Timing, Timing, Any]:
        with closing(contender.loader(workers)) as loader:
            filling = time_epochs(loader, 1, 0, clock)
            return filling, time_epochs(loader, 1, effort.least / rounds, clock), loader.explain().cache

    off: list[float] = []
    first: list[float] = []
    later: list[float] = []
    for _ in range(rounds):
        off += watch.repeat(without_cache)
        filling, filled, use = watch.repeat(with_cache)
        first += filling.seconds
        later += filled.seconds
    if effort.epochs and effort.fastest_of:
        with closing(contender.loader(workers)) as loader:
            drain(loader)
            later = list(time_fastest_epochs(loader, rounds, effort.fastest_of, clock, watch).seconds)

    fields: dict[str, Any] = _peak_memory(contender, workers) if effort.memory else {}
    if use is not None:
        # A peak holds a batch more or fewer by chance, which matters where the cache has filled its budget.
        growths = [_beyond(uncached, workers, fields)] if effort.memory else [0]
        if effort.memory and use.full:
            growths += [_beyond(uncached, workers, _peak_memory(contender, workers)) for _ in range(2)]
        fields["cache_memory_bytes"] = max(median_low(growths), use.bytes)
        fields["cache_budget_bytes"] = use.limit
        pixels = use.results + use.decoded
        kept = {KEEPS_PIXELS: pixels, KEEPS_CHECKPOINTS: use.checkpoints}
        fields["tags"] = [*plain.tags, *(tag for tag, count in kept.items() if count)]
        counts = f"decoded pixels of {pixels:,} and JPEG checkpoints of {use.checkpoints:,}"
        fields["notes"] = [*plain.notes, f"Keeps {counts} of the {len(job.dataset):,} images in memory."]
    timings = {"uncached_epoch_seconds": off, "first_epoch_seconds": first, "epoch_seconds": later}
    fields |= watch.fields()
    if len(plain.sweep) > 1:  # it chose the workers
        fields["disturbance"] = watch.disturbance or plain.disturbance
    return _updated(plain, images=job.images, sweep={}, **timings, **fields)


def _beyond(uncached: TensorizedContender, workers: int, peak: dict[str, int]) -> int:
    return peak["extra_memory_bytes"] - _peak_memory(uncached, workers)["extra_memory_bytes"]


def _peak_memory(contender: TensorizedContender, workers: int) -> dict[str, int]:
    """Over two epochs, since a page of the cache counts towards a process only once it has been read."""
    release_memory()
    before = memory_in_use().held
    with peak_memory() as peak, closing(contender.loader(workers)) as loader:
        drain(loader)
        drain(loader)
        peak.include(memory_in_use())
    growth = max(peak.held - before, 0)
    return {"peak_memory_bytes": peak.held, "mapped_bytes": peak.mapped, "extra_memory_bytes": growth}


def _updated(case: Case, **fields: Any) -> Case:
    return Case.model_validate(dict(case) | fields)
