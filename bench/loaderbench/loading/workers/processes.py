"""Making batches in torch's own worker processes, for work that holds the GIL or draws from global generators."""

import os
import pickle
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader, Dataset, get_worker_info
from torch.utils.data._utils import worker

from loaderbench.jit.buffers import Buffers
from loaderbench.loading.fetcher import FetchConfig, Fetched, Fetcher
from loaderbench.loading.identity import snapshot
from loaderbench.loading.workers.threads import Outcomes
from loaderbench.sampling.batch_indices import BatchIndices


class _Batches(Dataset[Any]):
    """A dataset whose index is a job and whose sample is its batch."""

    def __init__(self, request: FetchConfig) -> None:
        self.request = request
        self._fetcher: Fetcher | None = None
        self._by_pipe = False

    def __getitem__(self, job: BatchIndices) -> Any:
        if self._fetcher is None:  # only now, since worker_init_fn may change the dataset
            self._fetcher = Fetcher(replace(self.request, workers=False), Buffers())
        self._fetcher = self._fetcher.renewed(job)
        if self._by_pipe:
            self._fetcher.collate_fn = partial(_collate_privately, self.request.collate_fn)
        try:
            fetched = self._fetcher.finish(self._fetcher.prepare(job))
            result = len(fetched.job), fetched.work, fetched.skipped
            if self._by_pipe:
                return pickle.dumps(result)
            for leaf in tree_leaves(fetched.work):  # here, where a failure can be caught; in torch's queue it hangs
                if isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided:
                    leaf.share_memory_()
            return result
        except RuntimeError as error:
            if self._by_pipe or not any(words in str(error) for words in ("shared memory", "No space left")):
                raise
        self._by_pipe = True
        return self[job]


def _collate_privately(collate_fn: Any, samples: Any) -> Any:
    """`default_collate` stacks into shared memory when it sees that it runs in a worker."""
    info, worker._worker_info = worker._worker_info, None
    try:
        return collate_fn(samples)
    finally:
        worker._worker_info = info


def _start_worker(worker_init_fn: Any, number: int) -> None:
    info: Any = get_worker_info()
    object.__setattr__(info, "dataset", info.dataset.request.dataset)  # users' code expects to find its own
    if worker_init_fn is not None:
        worker_init_fn(number)


def _unchanged(value: Any) -> Any:
    return value


class _Feed:
    """The sampler of the inner DataLoader: this pass's jobs, and those handed out but not yet answered."""

    def __init__(self) -> None:
        self.jobs: Iterator[BatchIndices] = iter(())
        self.sent: deque[BatchIndices] = deque()

    def __iter__(self) -> Iterator[BatchIndices]:
        for job in self.jobs:
            self.sent.append(job)
            yield job


class Workers:
    """Starts processes for each pass. Persistent ones are kept for as long as their copy of the dataset is current."""

    def __init__(self) -> None:
        self._idle: tuple[DataLoader[Any], int, int] | None = None

    def run(self, loader: DataLoader[Any], fetcher: Fetcher, jobs: Iterator[BatchIndices], pin: bool) -> Outcomes:
        first = next(jobs, None)
        if first is None:
            return
        digest = snapshot((fetcher.request, loader.num_workers)) if loader.persistent_workers else None
        idle, self._idle = self._idle, None
        if idle is not None and idle[1:] == (digest, os.getpid()):
            inner = idle[0]
        else:
            fetcher.warm_up()  # once, for forked workers to inherit
            inner = _inner_loader(loader, fetcher.request, first.key, pin, persistent=digest is not None)
        del idle
        feed: Any = inner.sampler
        feed.jobs, feed.sent = chain([first], jobs), deque()
        results = iter(inner)
        try:
            while feed.sent:
                yield _receive(results, feed.sent.popleft())
        except GeneratorExit:
            pass
        except BaseException:
            digest = None
            raise
        finally:
            if digest is None:
                results._shutdown_workers()  # type: ignore[attr-defined]
            else:
                self._idle = inner, digest, os.getpid()


def _receive(results: Any, job: BatchIndices) -> tuple[BatchIndices, Fetched | Exception]:
    answered = results._rcvd_idx
    try:
        result = next(results)
    except Exception as error:
        if results._rcvd_idx == answered:  # not this batch's error: a worker died, or the time ran out
            raise
        return job, error
    kept, batch, skipped = pickle.loads(result) if isinstance(result, bytes) else result
    return job, Fetched(job if kept else job.take([]), batch, skipped)


def _inner_loader(
    loader: DataLoader[Any], request: FetchConfig, key: int, pin: bool, persistent: bool
) -> DataLoader[Any]:
    return DataLoader(
        _Batches(request),
        batch_size=None,
        sampler=_Feed(),
        collate_fn=_unchanged,
        generator=torch.Generator().manual_seed(key),
        worker_init_fn=partial(_start_worker, loader.worker_init_fn),
        num_workers=loader.num_workers,
        pin_memory=pin,
        timeout=loader.timeout,
        multiprocessing_context=loader.multiprocessing_context,
        prefetch_factor=loader.prefetch_factor,
        persistent_workers=persistent,
    )
