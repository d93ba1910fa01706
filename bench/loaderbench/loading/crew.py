"""Sharing one large batch among threads, for a caller that does nothing but wait for batches.

Batches that are made ahead push each other out of the cache. Made together and on demand, two buffers serve in turn.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

_SHARED_BYTES = range(2**22, 2**24)  # the cache holds several smaller batches, and not two larger ones
_HEAD_START_BYTES = 2**21  # what the caller writes while the others wake


@dataclass
class Crew:
    pool: Executor
    size: int  # with the calling thread
    needed: bool = True  # whether the last batch was shared

    def lead(self, work: Callable[[Any], Any], value: Any) -> Any:
        """Call `work`, which finds this crew through `crew_for`."""
        self.needed, token = False, _CREW.set(self)
        try:
            return work(value)
        finally:
            _CREW.reset(token)

    def share(self, work: Callable[[slice], None], count: int, nbytes: int) -> None:
        """Call `work` in each thread, on a part of `count` samples that fill `nbytes`."""
        self.needed, share = True, round(count * (1 - _HEAD_START_BYTES / nbytes) / self.size)
        helpers = range(min(self.size - 1, count // share) if share else 0)
        futures = [self.pool.submit(work, slice(at * share, (at + 1) * share)) for at in helpers]
        try:
            work(slice(len(futures) * share, count))
        finally:
            for future in futures:
                future.result()


_CREW: ContextVar[Crew | None] = ContextVar("crew", default=None)


def crew_for(nbytes: int) -> Crew | None:
    """The crew that is at hand, if a batch of this size gains by it."""
    return _CREW.get() if nbytes in _SHARED_BYTES else None
