"""Choosing, for each epoch, how a loader's batches get to a GPU."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice, takewhile
from operator import length_hint
from typing import Any

import torch

from loaderbench.jit.buffers import Buffers
from loaderbench.loading.config import LoaderConfig
from loaderbench.loading.fetcher import Fetcher
from loaderbench.loading.gpu import device_cache
from loaderbench.loading.gpu.kernel_arguments import OffDeviceError
from loaderbench.loading.gpu.resident import Group, Resident, resident
from loaderbench.loading.gpu.streamed import Send, SplitTransform, send_whole, streamed
from loaderbench.loading.gpu.transfer import TransferBuffers
from loaderbench.loading.iterator import Begin
from loaderbench.loading.workers.executor import Executor
from loaderbench.loading.workers.threads import Outcomes
from loaderbench.sampling import order
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.position import Cursor
from loaderbench.torch_internals import index_sampler

Run = Callable[[Iterator[BatchIndices]], Outcomes]
_LEAST_SHARE = 16  # an epoch over less than one part in this many is not worth checking every stored byte for
_GROUPS_EARLY = 4  # whose tables are drawn during that check


def on_gpu(config: LoaderConfig) -> bool:
    return config.device is not None and config.device.type == "cuda"


def located(device: Any) -> torch.device:
    """With its number, so that an epoch stays on one GPU."""
    count = torch.cuda.device_count()
    if (device.index or 0) >= count:
        raise ValueError(f"device is {str(device)!r}, but torch finds {count} GPUs. Choose another, or leave it out.")
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


class DeviceDispatcher:
    """Keeps a loader's dataset on the GPU between epochs. A copy of the loader starts with nothing."""

    def __init__(self) -> None:
        self._copy: device_cache.DeviceCopy | None = None

    def __reduce__(self) -> Any:
        return type(self), ()

    def close(self) -> None:
        self._copy = None

    def start(self, config: LoaderConfig, executor: Executor, begin: Begin) -> tuple[Cursor, Outcomes]:
        device = located(config.device)
        buffers = TransferBuffers(device.index)
        fetcher = Fetcher(config.fetch, buffers)
        try:
            path: Resident | None = _resident(config, fetcher, device)
        except OffDeviceError:
            path = self._copy = None
        cursor, jobs = begin()

        def stream(maker: Fetcher, send: Send, jobs: Iterator[BatchIndices]) -> Outcomes:
            """Without workers a batch shows the dataset as it is when asked for, so none is sent early."""
            return streamed(executor.run(config, maker, jobs), send, ahead=config.fetch.workers)

        run = finished = partial(stream, fetcher, partial(send_whole, device))
        if path is not None and _worth_it(config, path, length_hint(jobs, -1)):
            ahead = not order.is_custom(index_sampler(config.loader))
            run_resident = partial(self._run_resident, path, ahead, finished)
            return cursor, _until_changed(run_resident, finished, fetcher, None if config.fetch.workers else path, jobs)
        with suppress(OffDeviceError):
            split = SplitTransform(fetcher, buffers, device)
            run = partial(_until_changed, partial(stream, split.host, split.send), finished, fetcher, None)
        return cursor, run(jobs)

    def _run_resident(self, path: Resident, ahead: bool, otherwise: Run, jobs: Iterator[BatchIndices]) -> Outcomes:
        groups = path.groups(jobs, ahead)
        early: list[Group] = []
        key = device_cache.content_key(
            path.fields, path.device, lambda: early.extend(islice(groups, _GROUPS_EARLY if ahead else 0)), path.content
        )
        self._copy = device_cache.find(key)  # an outdated copy is let go before the new one needs room
        try:
            self._copy = self._copy or device_cache.upload(path.fields, key)
        except OffDeviceError:
            return otherwise(chain(*(group.jobs for group in early), jobs))
        return path.run(self._copy, chain(early, groups), lambda group: otherwise(iter(group)))


def _until_changed(
    run: Run,
    otherwise: Run,
    fetcher: Fetcher,
    labels: Resident | None,
    jobs: Iterator[BatchIndices],
) -> Outcomes:
    """`run` rests on the fetcher's plan, and on the `labels`. After a change, `otherwise` ends the epoch."""
    pending: deque[tuple[BatchIndices, object]] = deque()

    def noted() -> Iterator[BatchIndices]:
        for job in jobs:
            pending.append((job, labels and labels.fingerprint(job, live=False)))
            yield job

    def holds(outcome: object) -> bool:
        job, seen = pending[0]
        if fetcher.changed(job) or (labels and labels.fingerprint(job, live=True) != seen):
            return False
        pending.popleft()
        return True

    with closing(run(noted())) as outcomes:
        yield from takewhile(holds, outcomes)
    if pending:
        yield from otherwise(chain([job for job, _ in pending], jobs))


def describe_path(config: LoaderConfig) -> str:
    device = located(config.device)
    fetcher = Fetcher(config.fetch, Buffers())
    try:
        return f"{device}: {_resident(config, fetcher, device).describe()}"
    except OffDeviceError as error:
        why = str(error)
    try:
        how = SplitTransform(fetcher, Buffers(), device).describe()
    except OffDeviceError as error:
        how = "batches travel finished" + ("" if str(error) == why else f", because {error}")
    return f"{device}: streamed, because {why}; {how}"


def _resident(config: LoaderConfig, fetcher: Fetcher, device: torch.device) -> Resident:
    path = resident(fetcher, device)
    if not _worth_it(config, path, -1):
        raise OffDeviceError(f"an epoch reads under 1/{_LEAST_SHARE} of the array")
    device_cache.check_room(path.fields, device)
    return path


def _worth_it(config: LoaderConfig, path: Resident, batches: int) -> bool:
    """`batches` is the length of a replay, or -1 for a whole epoch."""
    source: Any = path.fetcher.source
    epoch = config.batches
    samples = epoch * config.loader.batch_size if epoch >= 0 and config.loader.batch_size else source.size
    return samples * (batches / epoch if batches >= 0 and epoch > 0 else 1) * _LEAST_SHARE >= path.rows
