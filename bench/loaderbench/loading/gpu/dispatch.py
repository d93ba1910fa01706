"""Choosing, for each pass, how a loader's batches get to a GPU."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from operator import length_hint
from typing import TYPE_CHECKING, Any

import torch

from loaderbench.jit.buffers import Buffers, PinnedBuffers
from loaderbench.loading.fetcher import Fetcher
from loaderbench.loading.gpu import device_cache as store
from loaderbench.loading.gpu.kernel_arguments import OffDeviceError
from loaderbench.loading.gpu.resident import Group, Resident, resident
from loaderbench.loading.gpu.streamed import Split, send_whole, streamed
from loaderbench.loading.workers.executor import config_of, thread_count
from loaderbench.loading.workers.threads import Outcomes
from loaderbench.sampling import order
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.position import Cursor

if TYPE_CHECKING:
    from loaderbench.loading.loader import TensorizedLoader

_LEAST_SHARE = 16  # a pass over less than one part in this many is not worth checking every stored byte for
_GROUPS_EARLY = 4  # whose tables are drawn during that check


def serves(device: torch.device | None) -> bool:
    return device is not None and device.type == "cuda"


def located(device: Any) -> torch.device:
    """With its number, so that a pass stays on one GPU."""
    count = torch.cuda.device_count()
    if (device.index or 0) >= count:
        raise ValueError(f"device is {str(device)!r}, but torch finds {count} GPUs. Choose another, or leave it out.")
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


class DeviceDispatcher:
    """Keeps a loader's dataset on the GPU from pass to pass. A copy of the loader starts with nothing."""

    def __init__(self) -> None:
        self._store: store.Store | None = None

    def __reduce__(self) -> Any:
        return type(self), ()

    def start(
        self, loader: "TensorizedLoader", begin: Callable[[], tuple[Cursor, Iterator[BatchIndices]]]
    ) -> tuple[Cursor, Outcomes]:
        device = located(loader.device)
        buffers = PinnedBuffers(device.index)
        fetcher = Fetcher(config_of(loader), buffers)
        try:
            path: Resident | None = _resident(loader, fetcher, device)
        except OffDeviceError:
            path = self._store = None
        cursor, jobs = begin()
        # A sampler of the user's may depend on the last step, so it is read no earlier than the workers read it.
        free_order = not order.is_custom(loader._index_sampler)
        whole = partial(send_whole, device)

        if path is not None and _worth_it(loader, path, length_hint(jobs, -1)):
            groups = path.groups(jobs, free_order)
            early: list[Group] = []
            if kept := self._keep(path, lambda: early.extend(islice(groups, _GROUPS_EARLY if free_order else 0))):
                return cursor, path.run(
                    kept,
                    chain(early, groups),
                    lambda group: streamed(loader._executor.run(loader, fetcher, iter(group)), whole, False),
                )
            jobs = chain(*(group.jobs for group in early), jobs)
        ahead = free_order or loader.num_workers > 0 or thread_count(loader, fetcher) > 0
        try:
            split = Split(fetcher, buffers, device)
        except OffDeviceError:
            return cursor, streamed(loader._executor.run(loader, fetcher, jobs), whole, ahead)
        return cursor, streamed(loader._executor.run(loader, split.host, jobs), split.send, ahead)

    def describe(self, loader: "TensorizedLoader") -> str:
        device, fetcher = located(loader.device), Fetcher(config_of(loader), Buffers())
        try:
            return f"{device}: {_resident(loader, fetcher, device).describe()}"
        except OffDeviceError as error:
            why = str(error)
        try:
            how = Split(fetcher, Buffers(), device).describe()
        except OffDeviceError as error:
            how = "batches travel finished" + ("" if str(error) == why else f", because {error}")
        return f"{device}: streamed, because {why}; {how}"

    def _keep(self, path: Resident, meanwhile: Callable[[], None]) -> store.Store | None:
        key = store.content_key(path.fields, path.device, meanwhile)
        self._store = store.find(key)  # an outdated copy is let go before the new one needs room
        try:
            self._store = self._store or store.upload(path.fields, key)
        except OffDeviceError:
            return None
        return self._store


def _resident(loader: "TensorizedLoader", fetcher: Fetcher, device: torch.device) -> Resident:
    path = resident(fetcher, device)
    if not _worth_it(loader, path, -1):
        raise OffDeviceError(f"a pass reads under 1/{_LEAST_SHARE} of the array")
    store.check_room(path.fields, device)
    return path


def _worth_it(loader: "TensorizedLoader", path: Resident, batches: int) -> bool:
    """`batches` is the length of a replay, or -1 for a whole epoch."""
    source: Any = path.fetcher.source
    epoch = length_hint(loader, -1)  # a sampler need not have a length
    samples = epoch * loader.batch_size if epoch >= 0 and loader.batch_size else source.size
    return samples * (batches / epoch if batches >= 0 and epoch > 0 else 1) * _LEAST_SHARE >= path.rows
