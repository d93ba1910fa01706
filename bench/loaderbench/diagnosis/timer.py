"""Dividing time among nested buckets."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class BucketTimer:
    """Charges each moment to the innermost open bucket. It counts only inside `running`, and only on that thread.

    It waits for the device at both ends of `running` and in `totals`; with `each_change`, also between buckets.
    """

    def __init__(self, clock: Callable[[], float], synchronize: Callable[[], object], each_change: bool = True) -> None:
        self._clock = clock
        self._synchronize = synchronize
        self._between = synchronize if each_change else lambda: None
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._open: list[str] = []
        self._since = 0.0
        self._thread: int | None = None

    @contextmanager
    def running(self, bucket: str) -> Iterator[None]:
        self._synchronize()
        self._open = [bucket]
        self._since = self._clock()
        self._thread = threading.get_ident()
        try:
            yield
        finally:
            self._charge(self._synchronize)
            self._thread = None

    def enter(self, bucket: str) -> None:
        if self._charge(self._between):
            self._open.append(bucket)

    def leave(self) -> None:
        if self._charge(self._between):
            self._open.pop()

    def call(self, bucket: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self.enter(bucket)
        try:
            return function(*args, **kwargs)
        finally:
            self.leave()

    def wait_in(self, bucket: str, wait: Callable[[], object]) -> None:
        """Charge a wait on any thread, while the counted thread is blocked on that one."""
        self._between()
        start = self._clock()
        wait()
        self._between()
        if self._thread is not None:
            waited = self._clock() - start
            self._seconds[bucket] += waited
            self._since += waited

    def set_outermost(self, bucket: str) -> None:
        """Change the outermost bucket."""
        if self._open[:1] != [bucket] and self._charge(self._between):
            self._open[0] = bucket

    def totals(self) -> dict[str, float]:
        self._charge(self._synchronize)
        return dict(self._seconds)

    def clear(self) -> None:
        self._seconds.clear()

    def _charge(self, wait: Callable[[], object]) -> bool:
        """Charge the time since the last call, and the `wait` for what it launched on a device."""
        if self._thread != threading.get_ident():
            return False
        wait()
        now = self._clock()
        self._seconds[self._open[-1]] += now - self._since
        self._since = now
        return True
