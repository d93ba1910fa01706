"""One kernel call, shared among threads that never leave compiled code. Handing it over takes about a microsecond.

A `parallel` kernel's first argument is its `Part`. If that names a work queue, the call is posted there, and each of
the queue's threads runs the kernel on the samples that it claims. The caller claims too, so a helper that is late or
gone delays nothing.
"""

import ctypes
import os
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import register_jitable

from loaderbench.jit.compiler import compiled, with_prologue
from loaderbench.jit.intrinsics import add, call, exchange, get, on_stack, put, this_call

# The first sample, the end, and the thread id. To share: a queue's address, samples a claim, and whether to wait.
Part = tuple[int, int, int, int, int, int]
PART = types.UniTuple(types.int64, 6)
FIRST, END, THREAD, _QUEUE, _CLAIM, _WAITS = range(6)

# Work is counted in bytes that could be copied in the same time.
_LEAST_WORK, LEAST_UNAWAITED_WORK = 2**17, 2**15
_CLAIMED_WORK, _MOST_CLAIMS = 2**16, 16  # more claims would even out the threads better, but each sets its kernel up

# A queue is words. What one thread writes and another polls lies apart from the rest, in two cache lines of its own.
_APART = 16
_THREADS, _YIELD, _CLOCK, _CLOCK_ID, _FAILED = range(5)
_KERNEL, _STEP, _ARGUMENTS = range(_APART, _APART + 3)
_UNDONE = 10 * _APART
_ROOM = 8 * (_UNDONE - _ARGUMENTS)
_UNCLAIMED, _STOPPED, _TIME = range(_UNDONE + _APART, _UNDONE + _APART + 3)  # of thread 0
_SPAN = 2**32  # a thread's unclaimed samples are one word: the first plus this times the end, or 0 for none
_NO_MEMORY = "A kernel could not allocate its working memory. Use smaller images or batches."


class WorkQueue:
    """Thread 0 is the caller's, and only the caller posts."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._words = np.zeros(_UNCLAIMED + threads * _APART, np.int64)
        self._words[: _CLOCK_ID + 1] = threads, *_prepared(), time.CLOCK_MONOTONIC
        self.address = self._words.ctypes.data
        self.kept: deque[Any] = deque(maxlen=2)  # `unawaited` of the last call, and of the one that it has to complete

    def serve(self, thread_id: int, patience: float) -> None:
        """Work until stopped, or until nothing has been posted for `patience` seconds."""
        _serve(self.address, thread_id, int(patience * 1e9))

    def settle(self) -> None:
        if self.kept:
            _complete(self.address)
            self.kept.clear()

    def stop(self) -> None:
        self._words[_STOPPED::_APART] = 1


POSTING: ContextVar[WorkQueue | None] = ContextVar("work_queue", default=None)


def whole(count: int, work: int, unawaited: tuple[Any, ...] | None = None) -> Part:
    """All of `count` samples, to be shared if a queue is at hand and they are enough `work`.

    A call that lists its arguments in `unawaited` may return while it is still running. It is complete after
    `settle()`, or when the next shared call returns.
    """
    queue = POSTING.get()
    if queue is None or count < 2 or work < (LEAST_UNAWAITED_WORK if unawaited else _LEAST_WORK):
        return 0, count, 0, 0, 0, 1
    queue.kept.append(unawaited)
    return 0, count, 0, queue.address, count * _CLAIMED_WORK // work, 0 if unawaited else 1


def settle() -> None:
    if (queue := POSTING.get()) is not None:
        queue.settle()


def thread_count() -> int:
    queue = POSTING.get()
    return 1 if queue is None else queue.threads


def parallel(function: Callable[..., None], signature: Any = None, variant: str = "") -> Any:
    """Compile a kernel that threads can share. It takes a `Part`, made by `whole`, and works on `samples(part)`.

    Unless this process `can_share`, it is an ordinary compiled function, which does it all on the calling thread.
    """
    pipeline = with_prologue(lambda: _shared_out if can_share() else None)
    return compiled(function, signature, variant, pipeline_class=pipeline)


@register_jitable(forceinline=True)
def samples(part: Part) -> range:
    return range(part[FIRST], part[END])


@cache
def can_share() -> bool:
    """Whether the system calls exist, and a kernel can call itself again by Numba's calling convention."""

    def probe(part: Part, marks: Any, mark: float) -> None:
        marks[part[END]] = mark + part[_WAITS]  # only the second call does not wait

    if os.name != "posix":
        return False
    marks = np.zeros(2)
    try:
        compiled(probe, pipeline_class=with_prologue(lambda: _shared_out))(whole(1, 0), marks, 0.5)
    except Exception:  # a change in Numba's private API may raise anything
        return False
    return marks.tolist() == [0, 0.5]


@register_jitable(inline="always")
def _shared_out(part: Part) -> bool:
    """Whether the calling kernel's work has been seen to, by calls of that kernel for which this is false."""
    if part[_QUEUE] | part[_WAITS]:
        arguments = _room_for(part[_QUEUE], on_stack(_ROOM))
        _run(part, this_call(_ROOM, arguments), arguments)
        return True
    return False


@compiled
def _room_for(queue: int, stack: int) -> int:
    """Where a call's arguments go. A queue has room for one call's."""
    if not queue:
        return stack
    _complete(queue)
    return queue + 8 * _ARGUMENTS


@compiled
def _run(part: Part, kernel: int, arguments: int) -> None:
    """Run it here, or divide the samples on the queue: to the caller too, if it waits."""
    _, count, _, queue, step, waits = part
    if not queue:
        if call(kernel, arguments, 0, count, 0):
            raise MemoryError(_NO_MEMORY)
        return
    absent = 1 - waits
    workers = get(queue, _THREADS) - absent
    put(queue, _KERNEL, kernel)
    put(queue, _STEP, max(step, count // (workers * _MOST_CLAIMS), 1))
    put(queue, _UNDONE, count)
    for worker in range(workers):
        first, end = count * worker // workers, count * (worker + 1) // workers
        if first < end:
            put(queue, _UNCLAIMED + (absent + worker) * _APART, first + end * _SPAN)
    if waits:
        _complete(queue)


@register_jitable
def _work(queue: int, thread_id: int) -> None:
    """Claim one's own samples from the front, a step at a time. Then claim the back half of what others have left.

    The call is read only after a claim, since only an unfinished claim keeps the next call from being posted.
    """
    threads = get(queue, _THREADS)
    for other in range(threads):
        at = _UNCLAIMED + (thread_id + other) % threads * _APART
        while True:
            unclaimed = get(queue, at)
            if not unclaimed:
                break
            first, end, step, left = unclaimed % _SPAN, unclaimed // _SPAN, get(queue, _STEP), 0
            if end - first > step and other:
                left, first = first + (first + end) // 2 * _SPAN, (first + end) // 2
            elif end - first > step:
                left, end = unclaimed + step, first + step
            if exchange(queue, at, unclaimed, left):
                if call(get(queue, _KERNEL), queue + 8 * _ARGUMENTS, first, end, thread_id):
                    put(queue, _FAILED, 1)
                add(queue, _UNDONE, first - end)


@compiled
def _complete(queue: int) -> None:
    _work(queue, 0)
    while get(queue, _UNDONE):
        call(get(queue, _YIELD), 0, 0, 0, 0)
    if get(queue, _FAILED):
        raise MemoryError(_NO_MEMORY)


@compiled
def _serve(queue: int, thread_id: int, patience: int) -> None:
    own, until = thread_id * _APART, 0
    while not get(queue, own + _STOPPED):
        if get(queue, own + _UNCLAIMED):
            _work(queue, thread_id)
            until = 0
        call(get(queue, _CLOCK), get(queue, _CLOCK_ID), queue + 8 * (own + _TIME), 0, 0)
        now = get(queue, own + _TIME) * 10**9 + get(queue, own + _TIME + 1)
        until = until or now + patience
        if now > until:
            return
        call(get(queue, _YIELD), 0, 0, 0, 0)  # any other thread that wants this core gets it


@cache
def _prepared() -> list[Any]:
    """Compile here, not on a helper's thread. Returns the addresses of the two system calls."""
    _serve.compile((types.int64,) * 3)
    system = ctypes.CDLL(None)
    return [ctypes.cast(function, ctypes.c_void_p).value for function in (system.sched_yield, system.clock_gettime)]
