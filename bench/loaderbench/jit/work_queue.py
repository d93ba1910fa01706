"""One kernel call, shared among threads that never leave compiled code. Handing it over takes about a microsecond.

A kernel's first argument is its `Part`, and it begins with `if shared_out(part): return`. If the part names a board,
that posts the call there, and every thread at the board runs the same kernel on the samples that it claims. The caller
claims too, so a helper that is late or gone delays nothing.
"""

import ctypes
import time
from collections import deque
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import register_jitable

from loaderbench.jit.atomics import add, call, exchange, get, on_stack, put, this_call
from loaderbench.jit.compiler import compiled

# The first sample, the end, and the thread's seat. To share: a board's address, samples a claim, and whether to wait.
Part = tuple[int, int, int, int, int, int]
PART = types.UniTuple(types.int64, 6)

# Work is counted in bytes that could be copied in the same time.
_LEAST_WORK, LEAST_UNAWAITED_WORK = 2**17, 2**15
_CLAIMED_WORK, _MOST_CLAIMS = 2**16, 16  # more claims would even out the threads better, but each sets its kernel up

# A board is words. What one thread writes and another polls lies apart from the rest, in two cache lines of its own.
_APART = 16
_SEATS, _YIELD, _CLOCK, _CLOCK_ID, _FAILED = range(5)
_KERNEL, _STEP, _ARGUMENTS = range(_APART, _APART + 3)
_UNDONE = 10 * _APART
_ROOM = 8 * (_UNDONE - _ARGUMENTS)
_UNCLAIMED, _DISMISSED, _TIME = range(_UNDONE + _APART, _UNDONE + _APART + 3)  # of seat 0
_END = 2**32  # a seat's unclaimed samples are one word: the first plus this times the end, or 0 for none
_NO_MEMORY = "A kernel could not allocate its working memory. Use smaller images or batches."


class WorkQueue:
    """Seat 0 is the caller's, and only the caller posts."""

    def __init__(self, seats: int) -> None:
        self.seats, self._words = seats, np.zeros(_UNCLAIMED + seats * _APART, np.int64)
        self._words[: _CLOCK_ID + 1] = seats, *_prepared(), time.CLOCK_MONOTONIC
        self.address = self._words.ctypes.data
        self.kept: deque[Any] = deque(maxlen=2)  # `unawaited` of the last call, and of the one that it has to complete

    def serve(self, seat: int, patience: float) -> None:
        """Work until dismissed, or until nothing has been posted for `patience` seconds."""
        _serve(self.address, seat, int(patience * 1e9))

    def settle(self) -> None:
        if self.kept:
            _complete(self.address)
            self.kept.clear()

    def stop(self) -> None:
        self._words[_DISMISSED::_APART] = 1


POSTING: ContextVar[WorkQueue | None] = ContextVar("board", default=None)


def whole(count: int, work: int, unawaited: tuple[Any, ...] | None = None) -> Part:
    """All of `count` samples, to be shared if a board is at hand and they are enough `work`.

    A call that lists its arguments in `unawaited` may return while it is still running. It is complete after
    `settle()`, or when the next shared call returns.
    """
    board = POSTING.get()
    if board is None or count < 2 or work < (LEAST_UNAWAITED_WORK if unawaited else _LEAST_WORK):
        return 0, count, 0, 0, 0, 1
    board.kept.append(unawaited)
    return 0, count, 0, board.address, count * _CLAIMED_WORK // work, 0 if unawaited else 1


def settle() -> None:
    if (board := POSTING.get()) is not None:
        board.settle()


def seats() -> int:
    board = POSTING.get()
    return 1 if board is None else board.seats


@register_jitable(inline="always")
def shared_out(part: Part) -> bool:
    """Whether the calling kernel's work has been seen to, by calls of that kernel for which this is false."""
    if part[3] | part[5]:
        arguments = _room_for(part[3], on_stack(_ROOM))
        _run(part, this_call(_ROOM, arguments), arguments)
        return True
    return False


@compiled
def _room_for(board: int, stack: int) -> int:
    """Where a call's arguments go. A board has room for one call's."""
    if not board:
        return stack
    _complete(board)
    return board + 8 * _ARGUMENTS


@compiled
def _run(part: Part, kernel: int, arguments: int) -> None:
    """Run it here, or deal the samples out at the board: to the caller too, if it waits."""
    _, count, _, board, step, waits = part
    if not board:
        if call(kernel, arguments, 0, count, 0):
            raise MemoryError(_NO_MEMORY)
        return
    absent = 1 - waits
    hands = get(board, _SEATS) - absent
    put(board, _KERNEL, kernel)
    put(board, _STEP, max(step, count // (hands * _MOST_CLAIMS), 1))
    put(board, _UNDONE, count)
    for hand in range(hands):
        first, end = count * hand // hands, count * (hand + 1) // hands
        if first < end:
            put(board, _UNCLAIMED + (absent + hand) * _APART, first + end * _END)
    if waits:
        _complete(board)


@register_jitable
def _work(board: int, seat: int) -> None:
    """Claim one's own samples from the front, a step at a time. Then claim the back half of what others have left.

    The call is read only after a claim, since only an unfinished claim keeps the next call from being posted.
    """
    seats = get(board, _SEATS)
    for other in range(seats):
        at = _UNCLAIMED + (seat + other) % seats * _APART
        while True:
            unclaimed = get(board, at)
            if not unclaimed:
                break
            first, end, step, left = unclaimed % _END, unclaimed // _END, get(board, _STEP), 0
            if end - first > step and other:
                left, first = first + (first + end) // 2 * _END, (first + end) // 2
            elif end - first > step:
                left, end = unclaimed + step, first + step
            if exchange(board, at, unclaimed, left):
                if call(get(board, _KERNEL), board + 8 * _ARGUMENTS, first, end, seat):
                    put(board, _FAILED, 1)
                add(board, _UNDONE, first - end)


@compiled
def _complete(board: int) -> None:
    _work(board, 0)
    while get(board, _UNDONE):
        call(get(board, _YIELD), 0, 0, 0, 0)
    if get(board, _FAILED):
        raise MemoryError(_NO_MEMORY)


@compiled
def _serve(board: int, seat: int, patience: int) -> None:
    own, until = seat * _APART, 0
    while not get(board, own + _DISMISSED):
        if get(board, own + _UNCLAIMED):
            _work(board, seat)
            until = 0
        call(get(board, _CLOCK), get(board, _CLOCK_ID), board + 8 * (own + _TIME), 0, 0)
        now = get(board, own + _TIME) * 10**9 + get(board, own + _TIME + 1)
        until = until or now + patience
        if now > until:
            return
        call(get(board, _YIELD), 0, 0, 0, 0)  # any other thread that wants this core gets it


@cache
def _prepared() -> list[Any]:
    """Compile here, not on a helper's thread. Returns the addresses of the two system calls."""
    _serve.compile((types.int64,) * 3)
    system = ctypes.CDLL(None)
    return [ctypes.cast(function, ctypes.c_void_p).value for function in (system.sched_yield, system.clock_gettime)]
