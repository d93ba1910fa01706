"""The one-line swap, timed on the start of an epoch, since whole epochs of many slow pipelines would take an hour."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import median

from loaderbench.contenders.contender import Batches, Contender, Job
from loaderbench.contenders.tensorized import TensorizedContender
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.measuring.alone import PART_OF_AN_EPOCH, Effort, alone_worker_choices, fusion_tags
from loaderbench.results.record import Case
from loaderbench.system.disturbance import Watch
from loaderbench.system.machine import cores
from loaderbench.system.timing import Clock, finished_clock


@dataclass(frozen=True)
class EpochTime:
    """Seconds for all the samples of an epoch."""

    whole: float  # with starting and stopping
    steady: float  # at the speed that it had once it was running


def measure_swap(contender: Contender, workers: int | None, effort: Effort, name: str) -> Case:
    """The tensorized loader gets the script's arguments and `workers`, or none. It pays for starting each epoch.

    Any other loader gets its best worker count whatever the script says, and its steady speed alone counts.
    """
    job = contender.job
    clock = finished_clock()
    sweep: dict[int, float] = {}
    fused = None
    watch = Watch()
    if isinstance(contender, TensorizedContender):
        with closing(swapped(job, workers)) as loader:
            time_epoch(loader, job, cores(), effort.window / 8, clock)  # it loads its kernels
            epoch = partial(time_epoch, loader, job, cores(), effort.window, clock)
            seconds = [watch.repeat(epoch).whole for _ in range(effort.windows)]
            fused = contender.fused(loader)
    else:
        counts = alone_worker_choices(contender, None)

        def steady(count: int, window: float) -> float:
            return watch.repeat(lambda: time_epoch(contender.loader(count), job, max(count, 1), window, clock)).steady

        times = {count: [steady(count, effort.window * (1 if count else 0.25))] for count in counts}
        workers = min(times, key=times.__getitem__)
        seconds = times[workers]
        seconds += [steady(workers, effort.window) for _ in range(effort.windows - 1)]
        sweep = {count: job.images / median(each) for count, each in times.items()}
    return Case(
        name=name,
        images=job.images,
        epoch_images=job.images,
        epoch_seconds=tuple(seconds),
        workers=workers,
        sweep=sweep,
        tags=fusion_tags(fused),
        notes=(*contender.notes, PART_OF_AN_EPOCH),
        **watch.fields(),
    )


def swapped(job: Job, workers: int | None) -> TensorizedLoader:
    """What a script gets by changing the loader's name."""
    return TensorizedLoader(
        job.dataset, job.batch_size, job.shuffle, num_workers=workers, collate_fn=job.collate_fn, cache=job.cache
    )


def time_epoch(loader: Batches, job: Job, burst: int, window: float, clock: Clock) -> EpochTime:
    """Run an epoch for about `window` seconds after its first batches, and extend that speed over the rest.

    Workers finish `burst` batches together, so only whole bursts are counted. Batches may have any structure.
    """
    start = clock()
    batches = iter(loader)

    def take() -> int:
        return sum(1 for _ in islice(batches, burst))

    taken = take()
    while clock() - start < window / 3 and (more := take()):  # new workers are still touching new memory
        taken += more
    settled = taken
    running = now = clock()
    while (taken == settled or now - running < window) and (more := take()):
        taken += more
        now = clock()
    batches = iter(())  # the loader stops its work
    spent = clock() - start

    done = min(taken * job.batch_size, job.images)
    timed = done - settled * job.batch_size
    if timed <= 0:
        return EpochTime(spent, spent)
    each = (now - running) / timed
    return EpochTime(spent + (job.images - done) * each, job.images * each)
