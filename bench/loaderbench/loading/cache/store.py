"""Entries in memory that a loader shares with its worker processes. It only grows, and is freed all at once.

Under a shuffle every entry is as likely to be needed next, so evicting one for another would gain nothing.
"""

import mmap
import os
import secrets
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from multiprocessing.reduction import DupFd
from typing import Any, BinaryIO

import numpy as np

from loaderbench.loading.cache import budget, index
from loaderbench.loading.cache.huge_pages import HUGE_PAGE, make_huge, map_file
from loaderbench.loading.cache.index import FULL, GRANTED, HEADER_WORDS, KEY_WORDS, RECORD_WORDS, USED

ALIGNMENT = 64  # of each payload
_BYTES_A_BUCKET = 2**14
_MOST_BUCKETS = 2**21
_GRANT_BYTES = 2**24


class Store:
    """The header and buckets come first. Payloads grow up from them, and records grow down from the end."""

    def __init__(self, memory: int, claim: int, name: str, machine_budget: int) -> None:
        """It takes over the descriptors of the memory and of its claim on the budget."""
        weakref.finalize(self, _release, memory, claim)
        self._memory = memory
        self._claim = claim
        self._name = name
        self._machine_budget = machine_budget
        self.bytes = map_file(memory)
        self._gets_huge_pages = True
        self._words = self.bytes.view(np.int64)
        self._base = self.bytes.ctypes.data

    @classmethod
    def open(cls, name: str | None, limit: int, machine_budget: int) -> "Store":
        """The living store of this name, or a new one. Raises OSError if the system gives no such memory."""
        with budget.claims() as claims:
            memory = _borrowed(name) if name and name in claims else None
            if memory is None:
                name = secrets.token_hex(8) if name is None or name in claims else name
                memory = _new_memory(limit)
            with memory:
                claim = budget.open_claim(str(name))
                store = cls(os.dup(memory.fileno()), claim, str(name), machine_budget)
            budget.add_holder(claim, f"/proc/{os.getpid()}/fd/{store._memory} {os.fstat(store._memory).st_ino}")
        return store

    def __reduce__(self) -> tuple[Any, ...]:
        """For a process that is being spawned."""
        return _received, (DupFd(self._memory), DupFd(self._claim), self._name, self._machine_budget)

    @property
    def limit(self) -> int:
        return len(self.bytes)

    @property
    def used(self) -> int:
        return self._words.item(USED) if self._words.item(GRANTED) else 0

    @property
    def full(self) -> bool:
        """Whether it has been refused more memory in this epoch."""
        return bool(self._words.item(FULL))

    def records(self) -> np.ndarray:
        """A copy of them all. Those of kind 0 are unfinished or surplus."""
        return self._words[self._words.item(index.RECORDS_START) // 8 :].reshape(-1, RECORD_WORDS).copy()

    def begin_epoch(self) -> int:
        """Returns the epoch's number."""
        self._words[FULL] = 0  # another loader may have left the budget since
        self._words[index.EPOCH] += 1
        return self._words.item(index.EPOCH)

    def ask(self, steps: int) -> None:
        """Hear that the steps with this hash are in use."""
        self._words[index.ASKED + steps % index.ASKED_WORDS] = self._words[index.EPOCH]

    def last_asked(self, steps: np.ndarray) -> np.ndarray:
        """The epoch of that, for each hash."""
        return self._words[index.ASKED + steps % index.ASKED_WORDS]

    def count(self, word: int, amount: int = 0) -> int:
        """Add to a word of the header, and return its sum."""
        return index.advance(self._base, word, amount) + amount

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The record of each row of int64 `keys`, or zeros."""
        records = np.zeros((len(keys), RECORD_WORDS), np.int64)
        index.find(self._base, keys, records)
        return records

    def has_room(self, size: int) -> bool:
        """For a payload of this size. It claims more of the budget if need be."""
        needed = self._words.item(USED) + _aligned(size) + index.RECORD_BYTES
        if not self.full and not self._claim_up_to(needed):
            self._words[FULL] = 1
        return needed <= self._words.item(GRANTED)

    def add(self, kind: int, key: Sequence[int], value: Sequence[int], payload: np.ndarray | None = None) -> bool:
        """False if there is no room. A payload is contiguous, and its offset in `bytes` goes before the `value`."""
        size = 0 if payload is None else _aligned(payload.nbytes)
        while (offset := index.reserve(self._base, size)) < 0:
            if not self.has_room(size):
                return False
        if payload is not None:
            value = offset, *value
            if not self._write(payload, offset):
                return False
            self._prepare_pages(offset, size)
        index.link(self._base, np.array((0, kind, size, *key, *value), np.int64))
        return True

    def warm_up(self) -> None:
        """Load the kernels. The record goes to a table of its own."""
        table = np.zeros(HEADER_WORDS + 1 + RECORD_WORDS, np.int64)
        table[index.BUCKETS] = 1
        table[index.RECORDS_START] = table.nbytes
        index.reserve(table.ctypes.data, 0)
        index.link(table.ctypes.data, np.zeros(RECORD_WORDS, np.int64))
        self.find(np.zeros((1, KEY_WORDS), np.int64))
        self.count(USED)

    def _write(self, payload: np.ndarray, offset: int) -> bool:
        """Through the mapping, each new page would be a fault, and a lack of pages would kill the process."""
        with suppress(OSError):
            if os.pwrite(self._memory, payload.data, offset) == payload.nbytes:
                return True
        self._words[FULL] = 1
        return False

    def _prepare_pages(self, offset: int, size: int) -> None:
        """A payload that reaches into a huge page asks for the next one, which nobody is writing to yet."""
        for page in range(offset // HUGE_PAGE + 2, (offset + size) // HUGE_PAGE + 2):
            records = self.limit - self._words.item(index.RECORDS_START)
            if self._gets_huge_pages and self._claim_up_to((page + 1) * HUGE_PAGE + records):
                self._gets_huge_pages = make_huge(self._memory, self.bytes, page * HUGE_PAGE)

    def _claim_up_to(self, needed: int) -> bool:
        if needed <= self._words.item(GRANTED):
            return True
        with suppress(OSError), budget.claims() as claims:
            granted = self._words.item(GRANTED)
            if needed <= granted:  # another thread was first
                return True
            claimed = sum({**claims, self._name: granted}.values())
            most = min(self.limit, granted + budget.spare_bytes(claimed, self._machine_budget))
            if needed <= most:
                granted = min(needed + min(needed, _GRANT_BYTES), most)
                budget.write_claim(self._claim, granted)
                self._words[GRANTED] = granted
                return True
        return False


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _new_memory(limit: int) -> BinaryIO:
    """Pages cost nothing until they are written. A memfd is not bound by /dev/shm, which is 64 MB in a container."""
    size = limit // mmap.PAGESIZE * mmap.PAGESIZE
    buckets = min(size // _BYTES_A_BUCKET, _MOST_BUCKETS)
    header = np.zeros(HEADER_WORDS, np.int64)
    header[index.BUCKETS] = buckets
    header[USED] = header[index.PAYLOAD_END] = _aligned(8 * (HEADER_WORDS + buckets))
    header[index.RECORDS_START] = size
    with ExitStack() as stack:
        if hasattr(os, "memfd_create"):
            memory = stack.enter_context(open(os.memfd_create("loaderbench-cache"), "r+b", buffering=0))
        else:
            memory = stack.enter_context(tempfile.TemporaryFile(buffering=0))
        memory.truncate(size)
        memory.write(header.data)
        stack.pop_all()
    return memory


def _borrowed(name: str) -> BinaryIO | None:
    """The memory of another process's store. Only Linux lends it."""
    for holder in budget.holders(name):
        with suppress(OSError, ValueError):
            path, inode = holder.split()
            if os.readlink(path).startswith("/memfd:loaderbench-cache") and os.stat(path).st_ino == int(inode):
                return open(path, "r+b", buffering=0)
    return None


def _received(memory: Any, claim: Any, name: str, machine_budget: int) -> Store:
    return Store(memory.detach(), claim.detach(), name, machine_budget)


def _release(memory: int, claim: int) -> None:
    """The claim's file is removed by whoever next finds it unlocked."""
    os.close(memory)
    os.close(claim)
