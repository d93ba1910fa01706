"""Helpers that join in each kernel call, for a caller that does little but wait for batches.

Waking a Python thread takes as long as a small batch. These stay awake instead, which costs a core each.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from loaderbench.jit.work_queue import POSTING, WorkQueue, can_share
from loaderbench.system.machine import cores_per_rank
from loaderbench.system.thread_pool import start_thread

_PATIENCE_SECONDS = 5e-3  # a helper that has had nothing to do for this long ends by itself


def spin_pool_size(threads: int) -> int:
    """With the calling thread. A helper that has no core of its own would only be waited for."""
    size = min(threads, cores_per_rank())
    return size if size > 1 and can_share() else 1


class SpinPool:
    def __init__(self, size: int, name: str) -> None:
        """`name` begins each helper's."""
        self._size = size
        self._name = name
        self._queue: WorkQueue | None = None
        self.running: WorkQueue | None = None  # where the last lead may have left a call unfinished

    def lead(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """Call `work`, and share the kernel calls that it makes. The last may be `running` until `settle`."""
        queue = self.running = self._queue
        token = POSTING.set(queue)
        try:
            return work(*arguments)
        finally:
            POSTING.reset(token)

    def settle(self) -> None:
        if self.running:
            self.running.settle()
        self.running = None

    def start(self) -> None:
        if self._queue is None:
            self._queue = queue = WorkQueue(self._size)
            for thread_id in range(1, self._size):  # the caller claims the samples of one that cannot be started
                start_thread(partial(self._help, queue, thread_id), f"{self._name}{thread_id}")

    def stop(self) -> None:
        queue = self._queue
        self._queue = None
        if queue is not None:
            queue.stop()

    def _help(self, queue: WorkQueue, thread_id: int) -> None:
        queue.serve(thread_id, _PATIENCE_SECONDS)
        if self._queue is queue:
            self.stop()
