"""This process's rank, and its group's store."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch.distributed as dist


def has_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank_and_world_size(*, grouped: bool = False) -> tuple[int, int]:
    """Those of the process group. Until there is one, they come from the launcher's environment variables.

    With `grouped`, a process that has no group stands alone: use that before a collective.
    """
    if has_group():
        return dist.get_rank(), dist.get_world_size()
    ranks = 1 if grouped else int(os.environ.get("WORLD_SIZE") or 1)
    return int(os.environ.get("RANK") or 0) if ranks > 1 else 0, ranks


def unprefixed(store: Any) -> Any:
    """A group's key-value store, as a client with its address sees it."""
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    return store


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
    return rank_and_world_size()[1] > 1
