"""This process's place among the ranks."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch.distributed as dist


def has_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def place() -> tuple[int, int]:
    """Its rank and the number of ranks. Until there is a process group, they are the launcher's word."""
    if has_group():
        return dist.get_rank(), dist.get_world_size()
    ranks = int(os.environ.get("WORLD_SIZE") or 1)
    return int(os.environ.get("RANK") or 0) if ranks > 1 else 0, ranks


def unprefixed_store() -> Any:
    """The group's key-value store, as a client with its address sees it."""
    store = dist.distributed_c10d._get_default_store()
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    return store


def collectives_run() -> int:
    """How many collectives this rank has begun in the default group: a clock on which the ranks agree."""
    if has_group():
        group: Any = dist.group.WORLD
        with suppress(RuntimeError):  # a back end need not count them
            return group._get_sequence_number_for_group()
    return 0


@dataclass(frozen=True)
class StoreAddress:
    """How a worker process reaches its rank's key-value store: by file, or by host and port."""

    location: str
    port: int | None

    @classmethod
    def of(cls, store: Any) -> "StoreAddress | None":
        if isinstance(store, dist.FileStore):
            return cls(store.path, None)  # type: ignore[attr-defined]  # its stub lacks it
        return cls(store.host, store.port) if isinstance(store, dist.TCPStore) else None

    def connect(self) -> Any:
        if self.port is None:
            return dist.FileStore(self.location, -1)
        return dist.TCPStore(self.location, self.port, timeout=timedelta(seconds=30), wait_for_workers=False)


def on_many_ranks() -> bool:
    return place()[1] > 1
