"""Where a loader's batches are made: on the calling thread, on other threads, or in worker processes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch

from loaderbench.jit.buffers import Buffers, PinnedBuffers
from loaderbench.loading.explanation import Explanation, explain
from loaderbench.loading.fetcher import FetchConfig, Fetcher
from loaderbench.loading.workers.prefetch_policy import PrefetchPolicy
from loaderbench.loading.workers.processes import Workers
from loaderbench.loading.workers.threads import Outcomes, default_threads, in_process
from loaderbench.loading.workers.worker_init import only_seeds
from loaderbench.sampling import order
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.transforms.output_format import DTYPES, Format

if TYPE_CHECKING:
    from loaderbench.loading.loader import TensorizedLoader


class Unset(int):
    """num_workers, left out. It equals DataLoader's default, and survives frameworks that rebuild a loader."""


def config_of(loader: "TensorizedLoader") -> FetchConfig:
    output = Format(None if loader.dtype is None else DTYPES[loader.dtype], loader.channels_last)
    batched = loader.batch_sampler is not None
    workers = loader.num_workers > 0
    initialised = workers and loader.worker_init_fn is not None and not only_seeds(loader.worker_init_fn)
    return FetchConfig(
        loader.dataset,
        batched,
        loader.collate_fn,
        loader.batch_transform,
        output,
        loader.skip_bad,
        workers,
        initialised,
    )


def pins(loader: "TensorizedLoader") -> bool:
    wanted = loader.pin_memory or (loader.device is not None and loader.device.type == "cuda")
    return wanted and torch.cuda.is_available()


class Executor:
    """Keeps a loader's buffers, timings and persistent workers between epochs. A copy starts with none."""

    def __init__(self, prefetch_factor: int | None) -> None:
        self._prefetch_factor = prefetch_factor
        self._buffers = Buffers()
        self._workers = Workers()
        self._pace = PrefetchPolicy()

    def __reduce__(self) -> Any:
        return type(self), (self._prefetch_factor,)

    def fetcher(self, loader: "TensorizedLoader") -> Fetcher:
        buffers = PinnedBuffers(torch.cuda.current_device()) if pins(loader) else self._buffers
        return Fetcher(config_of(loader), buffers)

    def run(self, loader: "TensorizedLoader", fetcher: Fetcher, jobs: Iterator[BatchIndices]) -> Outcomes:
        if _uses_processes(loader, fetcher):
            return self._workers.run(loader, fetcher, jobs, pins(loader))
        threads = thread_count(loader, fetcher)
        ahead = threads * (self._prefetch_factor or 1)
        self._buffers.spares = ahead + 3  # the caller holds up to two, and one is being handed over
        return in_process(fetcher, jobs, self._pace, threads, ahead if reads_ahead(loader) else 0, loader.timeout)


def explanation_of(loader: "TensorizedLoader", device: str | None) -> Explanation:
    fetcher = Fetcher(config_of(loader), Buffers())
    if _uses_processes(loader, fetcher):
        return explain(fetcher, f"{loader.num_workers} worker processes", device)
    threads = thread_count(loader, fetcher)
    return explain(fetcher, f"up to {threads} threads" if threads else "no workers", device)


def thread_count(loader: "TensorizedLoader", fetcher: Fetcher) -> int:
    if fetcher.source is None:
        return 0
    if not isinstance(loader.num_workers, Unset):
        return loader.num_workers
    if not fetcher.pipelines:  # checking a gathered batch for edits would take as long as gathering it
        return 0
    return default_threads(fetcher.source.decodes, loader.local_ranks)


def reads_ahead(loader: "TensorizedLoader") -> bool:
    """Whether the sampler may be read early. Without workers, a user's own may steer the dataset batch by batch."""
    samplers = order.samplers_of(loader._index_sampler)
    return loader.num_workers > 0 or all(
        type(one) in (range, tuple) or type(one).__module__.startswith(("torch.utils.data.", "loaderbench."))
        for one in samplers
    )


def _uses_processes(loader: "TensorizedLoader", fetcher: Fetcher) -> bool:
    return loader.num_workers > 0 and fetcher.runs_user_code
