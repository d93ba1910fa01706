"""A loader's cache. Everything in it is found by a photo's content, so an entry is never out of date."""

import os
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from multiprocessing.context import get_spawning_popen
from typing import Any

import numpy as np
from PIL import ImageFile

from loaderbench.data.fingerprint import digest_of
from loaderbench.data.photos import PhotoKey
from loaderbench.loading.cache import budget
from loaderbench.loading.cache.folder import EntryFolder
from loaderbench.loading.cache.index import KEY, KEY_WORDS, KIND, SIZE, VALUE
from loaderbench.loading.cache.setting import CacheSetting
from loaderbench.loading.cache.store import Store
from loaderbench.system.machine import address_space_bytes, memory_bytes

# The kinds of record: which photo a file or row holds; the result of steady steps; all of a photo; its checkpoints.
NOTE, RESULT, DECODED, CHECKPOINTS = range(1, 5)
_STEPS = KEY + 2  # an entry's key is the photo's two words, two for the steps, its kind, and how Pillow is set
_LEAST_BYTES = 2**20
_OF_ADDRESS_SPACE = 1 / 16
_opening = threading.Lock()


@dataclass(frozen=True)
class CacheUse:
    """What a loader keeps, as `explain` reports it. The counts are of photos."""

    bytes: int = 0
    limit: int = 0
    results: int = 0
    decoded: int = 0
    checkpoints: int = 0
    full: bool = False
    folder: str | None = None
    problem: str | None = None

    def __str__(self) -> str:
        counts = {
            "the steady first steps' result": self.results,
            "decoded pixels": self.decoded,
            "JPEG checkpoints": self.checkpoints,
        }
        kept = ", ".join(f"{name} of {count:,} photos" for name, count in counts.items() if count) or "nothing yet"
        parts = [
            self.problem or f"{kept}, in {self.bytes / 2**20:,.1f} MiB of at most {self.limit / 2**20:,.0f}",
            "the memory has no room for more" if self.full else None,
            self.folder,
        ]
        return "cache: " + "; ".join(filter(None, parts))


class Shelf:
    """The entries of one kind, made by the same steps."""

    def __init__(self, store: Store, folder: EntryFolder | None, kind: int, steps: PhotoKey) -> None:
        self.store = store
        store.ask(steps[0])
        self._folder = folder
        self._kind = kind
        self._rest = *steps, kind, int(bool(ImageFile.LOAD_TRUNCATED_IMAGES))

    def places(self, keys: Sequence[PhotoKey] | np.ndarray) -> np.ndarray:
        """A row for each photo: its entry's offset in the store, height, width and channels. Zeros if there is none."""
        whole = np.empty((len(keys), KEY_WORDS), np.int64)
        whole[:, :2] = keys
        whole[:, 2:] = self._rest
        return self.store.find(whole)[:, VALUE : VALUE + 4]

    def pixels(self, place: Sequence[int]) -> np.ndarray:
        offset, *shape = place
        return np.ndarray(shape, np.uint8, self.store.bytes, offset)

    def get(self, key: PhotoKey) -> np.ndarray | None:
        place = self.places([key])[0].tolist()
        return self.pixels(place) if place[0] else None

    def records(self) -> np.ndarray:
        records = self.store.records()
        return records[(records[:, KIND] == self._kind) & (records[:, _STEPS:VALUE] == self._rest).all(axis=1)]

    def load(self, key: PhotoKey) -> np.ndarray | None:
        """An entry that the memory lacks, from the folder. The memory takes it if it can."""
        pixels = None if self._folder is None else self._folder.read((*key, *self._rest))
        if pixels is not None:
            self.store.add(self._kind, (*key, *self._rest), pixels.shape, pixels)
        return pixels

    def wants(self, size: int) -> bool:
        return self.store.has_room(size) or (self._folder is not None and self._folder.has_room)

    def put(self, key: PhotoKey, pixels: np.ndarray) -> bool:
        """`pixels` is H x W x C. Returns whether the memory took them."""
        pixels = np.ascontiguousarray(pixels)
        if self._folder is not None:
            self._folder.write((*key, *self._rest), pixels)
        return self.store.add(self._kind, (*key, *self._rest), pixels.shape, pixels)


class PhotoCache:
    """Worker processes share it. Any other copy starts with nothing."""

    def __init__(self, setting: CacheSetting) -> None:
        self.setting = setting
        self.group: str | None = None  # processes that give one name share their memory
        self._generation = 0  # it tells persistent workers' copies that their store was given up
        self._store: Store | None = None
        self._folder = None if setting.folder is None else EntryFolder(setting.folder, setting.folder_limit)
        self._problem: str | None = None
        self._epoch = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return PhotoCache, (self.setting,), vars(self) if get_spawning_popen() else {"_generation": self._generation}

    def open(self) -> Store | None:
        """None if this system cannot have one."""
        if self._store is None and self._problem is None:
            limit = self._limit()
            with _opening:
                if self._store is None:
                    self._create(limit)
        return self._store

    def warm_up(self) -> None:
        """Load the kernels, for forked workers to inherit."""
        if store := self.open():
            store.warm_up()

    def begin_epoch(self, forks: bool) -> None:
        """Start afresh if the machine needs the memory, or if steps that are no longer used have filled it."""
        store = self._store
        if store is not None and store.used and (budget.memory_is_scarce() or self._is_outdated(store)):
            self.close()
        if self._folder is not None:
            self._folder.begin_epoch()
        if forks:
            self.open()
        self._epoch = 0 if self._store is None else self._store.begin_epoch()

    def close(self) -> None:
        self._generation += self._store is not None
        self._store = self._problem = None

    def shelf(self, kind: int, steps: PhotoKey = (0, 0), lasts: bool = True) -> Shelf | None:
        """Only entries whose keys come from content should last in the folder."""
        store = self.open()
        return None if store is None else Shelf(store, self._folder if lasts else None, kind, steps)

    def recall(self, stamps: np.ndarray) -> np.ndarray:
        """What `note` was given for each row of six int64 words, or zeros."""
        store = self.open()
        return np.zeros_like(stamps) if store is None else store.find(stamps)[:, VALUE:]

    def note(self, stamp: Sequence[int], words: Sequence[int]) -> None:
        """Keep up to six words on the photo that a stamp stands for."""
        if store := self.open():
            store.add(NOTE, stamp, words)

    def use(self) -> CacheUse:
        store = self._store
        use = CacheUse(
            limit=self._limit(), folder=None if self._folder is None else str(self._folder), problem=self._problem
        )
        if store is None:
            return use
        records = store.records()
        counts = np.bincount(records[records[:, SIZE] > 0, KIND], minlength=CHECKPOINTS + 1).tolist()
        kept = {"results": counts[RESULT], "decoded": counts[DECODED], "checkpoints": counts[CHECKPOINTS]}
        return replace(use, bytes=store.used, full=store.full, **kept)

    def _limit(self) -> int:
        chosen = self.setting.memory_limit or budget.machine_budget()
        return int(min(chosen, memory_bytes(), address_space_bytes() * _OF_ADDRESS_SPACE))

    def _create(self, limit: int) -> None:
        """With a budget of 0 the store is never granted a byte, and only the folder keeps anything."""
        name = self.group and digest_of([self.group, limit, self._generation])
        try:
            self._store = Store.open(
                name, max(limit, _LEAST_BYTES), sys.maxsize if self.setting.memory_limit else limit
            )
        except OSError as error:
            self._problem = f"nothing is kept, because there is no shared memory ({error})"

    def _is_outdated(self, store: Store) -> bool:
        if not store.full:
            return False
        records = store.records()
        records = records[records[:, KIND] > NOTE]
        unused = store.last_asked(records[:, _STEPS]) < self._epoch
        return bool(2 * records[unused, SIZE].sum() > store.used)


def _new_lock() -> None:
    global _opening
    _opening = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock)
