"""Helpers that join in each kernel call, for a caller that does little but wait for batches.

Waking a Python thread takes as long as a small batch. These stay awake instead, which costs a core each.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from loaderbench.jit.work_queue import POSTING, WorkQueue
from loaderbench.system.machine import cores_per_rank
from loaderbench.system.thread_pool import start_thread

_PATIENCE_SECONDS = 5e-3  # a helper that has had nothing to do for this long ends by itself


def spin_pool_size(threads: int) -> int:
    """With the calling thread. A helper that has no core of its own would only be waited for."""
    return min(threads, cores_per_rank()) if os.name == "posix" else 1


class SpinPool:
    def __init__(self, size: int, name: str) -> None:
        """`name` begins each helper's."""
        self._size, self._name = size, name
        self._board: WorkQueue | None = None
        self.running: WorkQueue | None = None  # where the last lead may have left a call unfinished

    def lead(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """Call `work`, and share the kernel calls that it makes. The last may be `running` until `settle`."""
        board = self.running = self._board
        token = POSTING.set(board)
        try:
            return work(*arguments)
        finally:
            POSTING.reset(token)

    def settle(self) -> None:
        if self.running:
            self.running.settle()
        self.running = None

    def start(self) -> None:
        if self._board is None:
            self._board = board = WorkQueue(self._size)
            for seat in range(1, self._size):  # the caller claims the samples of one that cannot be started
                start_thread(partial(self._help, board, seat), f"{self._name}{seat}")

    def stop(self) -> None:
        board, self._board = self._board, None
        if board is not None:
            board.stop()

    def _help(self, board: WorkQueue, seat: int) -> None:
        board.serve(seat, _PATIENCE_SECONDS)
        if self._board is board:
            self.stop()
