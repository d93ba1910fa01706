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
import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch.distributed as dist
import xxhash
from torch.utils.data import get_worker_info

from loaderbench.sampling.position import Position
from loaderbench.system.process_group import StoreAddress, has_group, rank_and_world_size, unprefixed
from loaderbench.torch_internals import collectives_run, default_store

_PATIENCE = 5.0  # seconds; past them a constructor leaves the waiting to the first epoch
_SILENCE = 60.0
_PEEK_PATIENCE = 3.0  # for the other ranks to finish a peek of their own
_PEEK_LAG = 0.5  # the same, where they should have done so already
_ALL_BUILD = "Every rank must build the same distributed loaders, in the same order."
_visits: Counter[str] = Counter()  # to each topic, by all the copies of a loader together
_built: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()  # loaders, in each process group


class Rendezvous:
    """The nth rendezvous of one rank is the nth of all the others."""

    def __init__(self) -> None:
        self.neighbours: int | None = None  # ranks that run on this one's cores, itself included
        self._place: tuple[int, int] | None = None
        self._name = ""
        self._round = 0
        self._said: dict[str, Any] | None = None
        self._heard = False
        self._process: int | None = None
        self._address: StoreAddress | None = None
        self._latest_visits: dict[str, tuple[str, int]] = {}
        self._restarted = False  # whether the store may hold what an earlier start of the job said

    @property
    def place(self) -> tuple[int, int]:
        return self._place or rank_and_world_size()

    @property
    def rank(self) -> int:
        return self.place[0]

    @property
    def world_size(self) -> int:
        return self.place[1]

    def hold(self, facts: dict[str, Any], notes: Callable[[], dict[str, Any]], needed: bool) -> list[dict[str, Any]]:
        """Check that all ranks have the same `facts`, unless that is done and they have not changed.

        Returns each rank's `notes` when they are first heard. Unless `needed`, the rendezvous may be put off.
        """
        if (self._heard and facts == self._said) or self.world_size == 1:
            return []
        if not has_group() or get_worker_info() is not None:
            if not needed:
                return []
            raise RuntimeError(
                f"distributed=True on {self.world_size} ranks needs their process group. Call "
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

    def announce(self, start: Position, visit: int | None, kind: str = "own") -> str:
        """Say that an iterator has begun. Those that the ranks begin together get one topic."""
        key = f"{self._name}/{kind}/{start.epoch}.{start.variant}.{start.samples}"
        if visit is None:
            key = f"{key}/{collectives_run()}"
            topic = f"{key}/{self._visits_at(kind, key)}"
        else:  # a worker cannot see its rank's collectives
            topic = f"{key}/unknown/{visit}"
        self._ask(lambda store: store.add(f"{topic}/began", 1), in_workers=True)
        return topic

    def all_began(self, topic: str) -> bool:
        """Whether every rank has announced that iterator. It waits for nobody."""
        return self._ask(lambda store: store.add(f"{topic}/began", 0) >= self.world_size, in_workers=True)

    def all_left(self, topic: str) -> bool:
        """Whether every rank left that iterator after a peek, as this one has. All that ask get the same answer.

        If a collective has run since, then whoever began it took a step with us, and nothing else need be known.
        Otherwise another rank may be in the first step of a whole epoch, waiting for this one, which only time tells.
        """
        *_, collectives, visit = topic.split("/") if topic else ("", "")
        stepped = collectives not in ("unknown", str(collectives_run()))

        def decide(store: Any) -> bool:
            store.add(f"{topic}/left", 1)
            counter = f"{topic}/began" if stepped else f"{topic}/left"
            seconds = _PEEK_LAG if stepped or visit != "1" else _PEEK_PATIENCE
            came = _poll(lambda: store.add(counter, 0) >= self.world_size or store.check([f"{topic}/all"]), seconds)
            return store.compare_set(f"{topic}/all", "", str(came)).decode() == "True"

        return self._ask(decide, in_workers=True)

    def _visits_at(self, kind: str, key: str) -> int:
        latest, visits = self._latest_visits.get(kind, ("", 0))
        visits = visits + 1 if latest == key else 1
        self._latest_visits[kind] = key, visits
        return visits

    def _ask(self, question: Callable[[Any], Any], in_workers: bool = False) -> bool:
        with suppress(RuntimeError):  # the store's host may have finished
            if self._process == os.getpid() and has_group():
                return bool(question(unprefixed(default_store())))
            if in_workers and self._address is not None and get_worker_info() is not None:
                return bool(question(self._address.connect()))  # a fork must not share the connection
        return False

    def _say(self, facts: dict[str, Any], notes: dict[str, Any]) -> None:
        if self._said is None:
            self._place = rank_and_world_size()
            number = _built[dist.group.WORLD] = _built.get(dist.group.WORLD, 0) + 1
            self._name = f"loaderbench/{number}"
            restarts = int(os.environ.get("TORCHELASTIC_RESTART_COUNT") or 0)
            self._restarted = default_store().add(f"loaderbench/built/{self.rank}", 1) != number or restarts > 0
        else:
            self._restarted = False  # the name is this start's own by now
        self._said = facts
        self._heard = False
        self._round = self._round + 1
        cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        message = {"facts": facts, "notes": notes, "cores": f"{socket.gethostname()}{hash(tuple(cores))}"}
        default_store().set(self._keys("said")[self.rank], json.dumps({**message, "token": secrets.token_hex(8)}))

    def _hear(self, needed: bool) -> list[dict[str, Any]]:
        store = default_store()
        keys = self._keys("said")
        rank = self.rank
        receipts = self._keys("heard")
        limit = store.timeout.total_seconds()
        said: list[bytes] = []

        def missing() -> list[int]:
            """After a restart, a message is known to be new only once its writer has confirmed reading ours."""
            if not store.check(keys) and (silent := [at for at, key in enumerate(keys) if not store.check([key])]):
                return silent
            said[:] = store.multi_get(keys)
            receipt = xxhash.xxh3_64_hexdigest(b"".join(said))
            store.set(receipts[rank], receipt)
            return unconfirmed(receipt) if self._restarted else []

        def unconfirmed(receipt: str) -> list[int]:
            given = (store.check([key]) and store.get(key).decode() for key in receipts)
            return [other for other, theirs in enumerate(given) if theirs != receipt]

        if not _poll(lambda: not missing(), min(_SILENCE if needed else _PATIENCE, limit)):
            if not needed:
                return []
            absent = f"rank {', '.join(map(str, missing()))}, which has not built this loader or changed its length"
            warnings.warn(f"Rank {rank} is waiting for {absent}. {_ALL_BUILD}", stacklevel=2)
            if not _poll(lambda: not missing(), limit - _SILENCE):
                raise TimeoutError(f"Rank {rank} waited {limit:g} seconds for {absent}. {_ALL_BUILD}")
        if rank == 0:  # it may host the store, and must not finish while another rank reads
            _poll(lambda: store.check(self._keys("done")[1:]), _PATIENCE)
        else:
            store.set(self._keys("done")[rank], "1")
        messages = [json.loads(text) for text in said]
        self._address = StoreAddress.of(unprefixed(default_store()))
        _compare([message["facts"] for message in messages])
        self._name = f"loaderbench/{messages[0]['token']}"
        self._heard = True
        self._process = os.getpid()
        self.neighbours = sum(message["cores"] == messages[rank]["cores"] for message in messages)
        return [message["notes"] for message in messages]

    def _keys(self, stage: str) -> list[str]:
        return [f"{self._name}/{stage}/{rank}" for rank in range(self.world_size)]


def _poll(condition: Callable[[], bool], seconds: float) -> bool:
    """Whether it came true in that time. The store's own `wait` would block its other users."""
    started = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - started) > seconds:
            return False
        time.sleep(min(0.001 + waited / 20, 0.1))
    return True


def _compare(facts: list[dict[str, Any]]) -> None:
    for rank, theirs in enumerate(facts):
        for name, value in facts[0].items():
            if theirs.get(name) != value:
                raise ValueError(
                    f"The ranks differ in {name}: {value} on rank 0, {theirs.get(name)} on rank {rank}. Give each rank "
                    f"the whole dataset, and seed anything that chooses its samples alike. {_ALL_BUILD}"
                )
