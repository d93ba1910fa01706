"""What other worker counts and TensorizedLoader would give, timed with the step, which shares their cores."""

import warnings
from dataclasses import dataclass

from torch.utils.data import BatchSampler

from loaderbench.diagnosis.loader_adapter import LoaderAdapter
from loaderbench.diagnosis.speed.replay import Step
from loaderbench.diagnosis.speed.step_timing import first_batches, time_epoch
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.system.machine import cores
from loaderbench.system.timing import Clock

AS_GOOD = 1.1  # fewer workers are preferred unless more are this many times faster


@dataclass(frozen=True)
class TensorizedTiming:
    seconds: float
    fused: bool
    explanation: str


def sweep_workers(adapter: LoaderAdapter, step: Step | None, seconds: float, clock: Clock) -> dict[int, float]:
    """Seconds a batch for the loader's own count, and for 0, 1, 2, 4... up to the cores, or until more are slower."""
    counts = sorted({0, cores(), adapter.workers, *(2**power for power in range(cores().bit_length()))})
    times: dict[int, float] = {}
    for count in counts:
        last = list(times.values())[-2:]
        if count > max(4, adapter.workers) and min(last) > min(times.values()):
            break
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This DataLoader will create")
            times[count] = time_epoch(adapter.copy_with(num_workers=count), step, seconds / len(counts), clock)
    return times


def best_workers(times: dict[int, float], current: int) -> int:
    good = [count for count, seconds in times.items() if seconds <= AS_GOOD * min(times.values())]
    return current if current in good else min(good)


def time_tensorized(
    adapter: LoaderAdapter, workers: int, step: Step | None, seconds: float, clock: Clock
) -> TensorizedTiming:
    """The same dataset, sampler and collation. Code that cannot be fused runs in `workers` processes."""
    options = {name: getattr(adapter.loader, name) for name in ("collate_fn", "pin_memory", "worker_init_fn")}
    batches = adapter.loader.batch_sampler
    if type(batches) is BatchSampler:
        options |= {"sampler": batches.sampler, "batch_size": batches.batch_size, "drop_last": batches.drop_last}
    else:
        options["batch_sampler"] = batches
    loader = TensorizedLoader(adapter.dataset, **options)
    if not loader.explain().fused:
        loader = TensorizedLoader(adapter.dataset, num_workers=workers, **options)
    tensorized = LoaderAdapter(loader, adapter.name)
    explanation = loader.explain()
    first_batches(tensorized, clock)  # compiles the kernels
    return TensorizedTiming(time_epoch(tensorized, step, seconds, clock), explanation.fused, repr(explanation))
