"""What other worker counts and TensorizedLoader would give, timed with the step, which shares their cores."""

import warnings
from dataclasses import dataclass

from torch.utils.data import BatchSampler

from loaderbench.diagnosis.loader_adapter import Feed
from loaderbench.diagnosis.speed.step_timing import Step, replayable, time_feed
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.system.machine import cores
from loaderbench.system.timing import Clock

AS_GOOD = 1.1  # fewer workers are preferred unless more are this many times faster


@dataclass(frozen=True)
class Tensorized:
    seconds: float
    fused: bool
    explanation: str


def sweep_workers(feed: Feed, step: Step | None, seconds: float, clock: Clock) -> dict[int, float]:
    """Seconds a batch for the loader's own count, and for 0, 1, 2, 4... up to the cores, or until more are slower."""
    counts = sorted({0, cores(), feed.workers, *(2**power for power in range(cores().bit_length()))})
    times: dict[int, float] = {}
    for count in counts:
        last = list(times.values())[-2:]
        if count > max(4, feed.workers) and min(last) > min(times.values()):
            break
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This DataLoader will create")
            times[count] = time_feed(feed.but(num_workers=count), step, seconds / len(counts), clock) or 0.0
    return times


def best_workers(times: dict[int, float], current: int) -> int:
    good = [count for count, seconds in times.items() if seconds <= AS_GOOD * min(times.values())]
    return current if current in good else min(good)


def try_tensorized(feed: Feed, workers: int, step: Step | None, seconds: float, clock: Clock) -> Tensorized:
    """The same dataset, sampler and collation. Code that cannot be fused runs in `workers` processes."""
    stock, batches = feed.loader, feed.loader.batch_sampler
    if type(batches) is BatchSampler:
        order = {"sampler": batches.sampler, "batch_size": batches.batch_size, "drop_last": batches.drop_last}
    else:
        order = {"batch_sampler": batches}
    options = order | {name: getattr(stock, name) for name in ("collate_fn", "pin_memory", "worker_init_fn")}
    loader = TensorizedLoader(feed.dataset, **options)  # type: ignore[arg-type]
    if not loader.explain().fused:
        loader = TensorizedLoader(feed.dataset, num_workers=workers, **options)  # type: ignore[arg-type]
    ours, explanation = Feed(loader, feed.name), loader.explain()
    replayable(ours, clock)  # compiles the kernels
    return Tensorized(time_feed(ours, step, seconds, clock) or 0.0, explanation.fused, repr(explanation))
