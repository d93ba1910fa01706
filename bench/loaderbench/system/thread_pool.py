"""Threads for one epoch.

ThreadPoolExecutor refuses work once the main thread has ended, and Ctrl-C can leave the locks of its futures held,
after which the program never exits. Here a caller holds no lock that a thread waits for.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from itertools import chain, count, islice
from time import perf_counter, sleep
from typing import Any, TypeVar

from loaderbench.system.signals import held_back

_IDLE_SECONDS = 0.25  # then a thread ends, so that an iterator which is kept never holds up the program's exit
_POLL_SECONDS = 0.02  # a thread may end just as a task comes, so a caller that waits looks after them
_SHARING: ContextVar["ThreadPool | None"] = ContextVar("pool", default=None)
_EXIT_SECONDS = 2.0  # a thread that is still busy then ends by itself, after its task
_pools = count()
Item = TypeVar("Item")


class Task:
    def __init__(self, work: Callable[[], Any]) -> None:
        self.result: Any = None
        self.error: Exception | None = None
        self.done = threading.Lock()  # held until then
        self.done.acquire()
        self._work = work

    def outcome(self) -> Any:
        """The result, or the error raised."""
        if self.error is not None:
            raise self.error
        return self.result

    def run(self) -> None:
        try:
            self.result = self._work()
        except Exception as error:
            self.error = error
        finally:
            del self._work
            self.done.release()
            del self  # or an error's traceback would keep the task in a cycle


class _Tasks:
    """A queue. In Python 3.11, `SimpleQueue.get` never returns if its time ends as another thread takes an item."""

    def __init__(self) -> None:
        self._waiting: deque[Task | None] = deque()
        self._news = threading.Lock()  # released to wake one thread, which wakes the next if tasks are left

    def put(self, task: Task | None) -> None:
        self._waiting.append(task)
        self._wake()

    def get(self, timeout: float) -> Task | None:
        """None also if nothing has come for `timeout` seconds."""
        while True:
            try:
                task = self._waiting.popleft()
            except IndexError:
                if not self._news.acquire(timeout=timeout):
                    return None
            else:
                if self._waiting:
                    self._wake()
                return task

    def clear(self) -> None:
        self._waiting.clear()

    def _wake(self) -> None:
        with suppress(RuntimeError):  # it is released already
            self._news.release()


class ThreadPool:
    def __init__(self, size: int, name: str) -> None:
        """`name` begins each thread's."""
        self.size = size
        self._name = name
        self._tasks = _Tasks()
        self._absent = deque(range(size))  # the numbers of the threads that are not running
        self._closed = False

    def submit(self, work: Callable[[], Any]) -> Task:
        task = Task(work)
        self._tasks.put(task)
        self._start_thread()
        return task

    def wait(self, task: Task, timeout: float = 0) -> bool:
        """False if `timeout` seconds were not enough. 0 sets no limit."""
        deadline = perf_counter() + (timeout or float("inf"))
        while not task.done.acquire(timeout=0 if self._deserted else _POLL_SECONDS):
            if perf_counter() > deadline:
                return False
            self._start_thread()
            if self._deserted and (queued := self._tasks.get(timeout=0)):
                queued.run()
        return True

    def cancel(self) -> None:
        """Drop the tasks that have not begun."""
        self._closed = False
        self._tasks.clear()

    def close(self) -> None:
        """Let the threads end after the tasks that they have. A later task starts one again."""
        if not self._closed:
            self._closed = True
            for _ in range(self.size):
                self._tasks.put(None)

    def sharing(self, work: Callable[..., Item], *arguments: Any) -> Item:
        """Call `work`, in which `for_each` uses these threads. None starts before that."""
        token = _SHARING.set(self)
        try:
            return work(*arguments)
        finally:
            _SHARING.reset(token)

    @property
    def _deserted(self) -> bool:
        return len(self._absent) == self.size

    def _start_thread(self) -> None:
        if self._absent:
            number = self._absent.pop()
            if not start_thread(partial(self._work, number), f"{self._name}{number}"):  # then `wait` does the work
                self._absent.append(number)

    def _work(self, number: int) -> None:
        try:
            while task := self._tasks.get(timeout=_IDLE_SECONDS):
                task.run()
                del task
        finally:
            self._absent.append(number)


def while_running() -> Callable[[], bool]:
    """A function that is true in this process, until Python starts to shut down.

    It tells a generator whether to clean up, and uses no global: one that is kept may end after its module is emptied.
    """
    getpid = os.getpid
    is_finalizing = sys.is_finalizing
    owner = getpid()
    return lambda: getpid() == owner and not is_finalizing()


def start_thread(work: Callable[[], None], name: str) -> bool:
    """False if none can be started. Signals wait, since `Thread.start` may lose Ctrl-C or leave a lock held."""
    with held_back():
        try:
            threading.Thread(target=work, name=name).start()
        except RuntimeError:
            return False
    return True


def await_exit(name: str) -> None:
    """Not `join`: the collector may end an iterator at any moment, even inside the lock that `join` needs."""
    deadline = perf_counter() + _EXIT_SECONDS
    while perf_counter() < deadline and any(
        thread.name.startswith(name) and thread.ident != threading.get_ident() for thread in threading.enumerate()
    ):
        sleep(50e-6)


def run_ahead(
    work: Callable[[Item], Any], items: Iterator[Item], threads: int, ahead: int
) -> Generator[tuple[Item, Task], None, None]:
    """Each item with its finished task, in order, while threads work on the next `ahead`. Closing it ends them."""
    name = f"loaderbench-ahead-{next(_pools)}-"
    pool = ThreadPool(threads, name)
    running = while_running()
    started: deque[tuple[Item, Task]] = deque()
    try:
        while running():
            for item in islice(items, ahead + 1 - len(started)):
                started.append((item, pool.submit(partial(work, item))))
            if len(started) <= ahead:
                pool.close()  # a caller that stops by count never gets here again
            if not started:
                return
            pool.wait(started[0][1])
            yield started.popleft()
        for item in chain([item for item, _ in started], items):  # threads do not survive a fork
            task = Task(partial(work, item))
            task.run()
            yield item, task
    finally:
        if running():
            pool.cancel()
            pool.close()
            await_exit(name)


def for_each(work: Callable[[int], None], numbers: range) -> None:
    """Call `work` with each number, here and on the threads that are `sharing`. The first error is raised."""
    pool = _SHARING.get()
    helpers = 0 if pool is None else min(pool.size, len(numbers)) - 1
    if pool is None or helpers < 1:
        for number in numbers:
            work(number)
        return
    unclaimed = deque(numbers)
    errors: dict[int, Exception] = {}
    claim = partial(_claim, work, unclaimed, errors)
    try:
        tasks = [pool.submit(claim) for _ in range(helpers)]
        claim()
        for task in tasks:
            pool.wait(task)
        if errors:
            raise errors[min(errors)]
    finally:
        unclaimed.clear()
        errors.clear()  # or a traceback would keep them in a cycle


def _claim(work: Callable[[int], None], unclaimed: deque[int], errors: dict[int, Exception]) -> None:
    with suppress(IndexError):  # none is left
        while not errors:
            number = unclaimed.popleft()
            try:
                work(number)
            except Exception as error:
                errors[number] = error
