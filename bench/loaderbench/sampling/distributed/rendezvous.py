"""How the ranks' copies of one loader come to agree.

They write to the process group's key-value store and run no collective. So any back end will do, nothing can get out
of turn with the training loop's collectives, and a rank that waits knows for whom.
"""

import json
import os
import secrets
import socket
import time
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch.distributed as dist
from torch.utils.data import get_worker_info

from loaderbench.process_group import has_group, place

_PATIENCE = 5.0  # seconds; past them a constructor leaves the waiting to the first pass
_SILENCE = 60.0
_ALL_BUILD = "Every rank must build the same distributed loaders, in the same order."
_visits: Counter[str] = Counter()  # to each topic, by all the copies of a loader together


def _store() -> Any:
    return dist.distributed_c10d._get_default_store() if has_group() else None


class Rendezvous:
    """The nth rendezvous of one rank is the nth of all the others."""

    def __init__(self) -> None:
        self.neighbours: int | None = None  # ranks that run on this one's cores, itself included
        self._place: tuple[int, int] | None = None
        self._name, self._round = "", 0
        self._said: dict[str, Any] | None = None
        self._heard = False
        self._process: int | None = None

    @property
    def place(self) -> tuple[int, int]:
        return self._place or place()

    def hold(self, facts: dict[str, Any], notes: Callable[[], dict[str, Any]], needed: bool) -> list[dict[str, Any]]:
        """Check that all ranks have the same `facts`, unless that is done and they have not changed.

        Returns each rank's `notes` when they are first heard. Unless `needed`, the rendezvous may be put off.
        """
        if (self._heard and facts == self._said) or self.place[1] == 1:
            return []
        if _store() is None or get_worker_info() is not None:
            if not needed:
                return []
            raise RuntimeError(
                f"distributed=True on {self.place[1]} ranks needs their process group. Call "
                "torch.distributed.init_process_group() before building the loader, or use ignite.distributed.Parallel."
            )
        if self._said is None or self._heard:
            self._say(facts, notes())
        heard = self._hear(needed)
        return heard if self._round == 1 else []

    def disputed(self, topic: str, value: str) -> bool:
        """Whether a rank that came to `topic` earlier had another value. It waits for nobody."""
        key = f"{self._name}/{topic}"
        _visits[key] += 1
        return self._ask(lambda store: store.compare_set(f"{key}/{_visits[key]}", "", value).decode() != value)

    def alone(self, topic: str) -> bool:
        """Whether no other rank has come to `topic` so far. It waits for nobody."""
        key = f"{self._name}/{topic}"
        _visits[key] += 1
        return self._ask(lambda store: store.add(key, 1) == _visits[key])

    def _ask(self, question: Callable[[Any], bool]) -> bool:
        if self._process == os.getpid() and (store := _store()) is not None:  # a fork must not share the connection
            with suppress(RuntimeError):  # the store's host may have finished
                return question(store)
        return False

    def _say(self, facts: dict[str, Any], notes: dict[str, Any]) -> None:
        if self._said is None:
            self._place = place()
            self._name = f"loaderbench/{_store().add(f'loaderbench/meetings/{self.place[0]}', 1)}"
        self._said, self._heard, self._round = facts, False, self._round + 1
        cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        message = {"facts": facts, "notes": notes, "seat": f"{socket.gethostname()}{hash(tuple(cores))}"}
        _store().set(self._keys("said")[self.place[0]], json.dumps({**message, "token": secrets.token_hex(8)}))

    def _hear(self, needed: bool) -> list[dict[str, Any]]:
        store, keys, rank = _store(), self._keys("said"), self.place[0]
        limit = store.timeout.total_seconds()
        if missing := _wait(keys, min(_SILENCE if needed else _PATIENCE, limit)):
            if not needed:
                return []
            absent = f"rank {', '.join(map(str, missing))}, which has not built this loader or changed its length"
            warnings.warn(f"Rank {rank} is waiting for {absent}. {_ALL_BUILD}", stacklevel=2)
            if _wait(keys, limit - _SILENCE):
                raise TimeoutError(f"Rank {rank} waited {limit:g} seconds for {absent}. {_ALL_BUILD}")
        messages = [json.loads(store.get(key)) for key in keys]
        store.set(self._keys("heard")[rank], "1")
        if rank == 0:  # it may host the store, and must not finish while another rank reads
            _wait(self._keys("heard"), _PATIENCE)
        _compare([message["facts"] for message in messages])
        self._name, self._heard, self._process = f"loaderbench/{messages[0]['token']}", True, os.getpid()
        self.neighbours = sum(message["seat"] == messages[rank]["seat"] for message in messages)
        return [message["notes"] for message in messages]

    def _keys(self, stage: str) -> list[str]:
        return [f"{self._name}/{stage}/{rank}" for rank in range(self.place[1])]


def _wait(keys: list[str], seconds: float) -> list[int]:
    """The ranks whose keys are still missing after that time. The store's own `wait` would block its other users."""
    store, started = _store(), time.monotonic()
    while not store.check(keys):
        if (waited := time.monotonic() - started) > seconds:
            return [rank for rank, key in enumerate(keys) if not store.check([key])]
        time.sleep(min(0.001 + waited / 20, 0.1))
    return []


def _compare(facts: list[dict[str, Any]]) -> None:
    for rank, theirs in enumerate(facts):
        for name, value in facts[0].items():
            if theirs.get(name) != value:
                raise ValueError(
                    f"The ranks differ in {name}: {value} on rank 0, {theirs.get(name)} on rank {rank}. Give each rank "
                    f"the whole data set, and seed anything that chooses its samples alike. {_ALL_BUILD}"
                )
