"""Making batches in this process: on the caller's thread while they are quick, and ahead on threads once not."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, count
from time import perf_counter, sleep
from typing import Any

from loaderbench.loading.fetcher import Fetched, Fetcher
from loaderbench.loading.job import Job
from loaderbench.machine import cores

# A batch that failed is handed on as its error, so that the caller may catch it and go on, as with DataLoader.
Outcomes = Generator[tuple[Job, Fetched | Exception], None, None]

_SLOW_SECONDS = 150e-6  # below this, handing a batch between threads costs what the threads gain
_SLOW_IN_A_ROW = 3
_EXIT_SECONDS = 2.0  # a thread that is still busy then ends by itself, after its batch
_passes = count()


def default_threads(decodes: bool) -> int:
    """This process's share of the cores. A few saturate the memory on arrays; past 16, decoding waits for the GIL."""
    return max(1, min(cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 16 if decodes else 4))


class Pace:
    """Whether a loader's batches have lately been slow to prepare. It lasts from pass to pass."""

    def __init__(self) -> None:
        self._slow_in_a_row = 0

    @property
    def slow(self) -> bool:
        return self._slow_in_a_row >= _SLOW_IN_A_ROW

    def prepare(self, fetcher: Fetcher, job: Job) -> Any:
        started = perf_counter()
        prepared = _attempt(fetcher.prepare, job)
        slow = perf_counter() - started > _SLOW_SECONDS
        self._slow_in_a_row = min(self._slow_in_a_row + 1, 2 * _SLOW_IN_A_ROW) if slow else self._slow_in_a_row // 2
        return prepared


def in_process(fetcher: Fetcher, jobs: Iterator[Job], pace: Pace, threads: int, ahead: int, timeout: float) -> Outcomes:
    decodes = fetcher.source is not None and fetcher.source.decodes
    while not (threads and (decodes or pace.slow)):
        job = next(jobs, None)
        if job is None:
            return
        yield job, _attempt(fetcher.finish, pace.prepare(fetcher, job))
    yield from _on_threads(fetcher, jobs, pace, threads, ahead, timeout)


def _attempt(work: Callable[[Any], Any], value: Any) -> Any:
    try:
        return value if isinstance(value, Exception) else work(value)
    except Exception as error:
        return error


def _on_threads(
    fetcher: Fetcher, jobs: Iterator[Job], pace: Pace, threads: int, ahead: int, timeout: float
) -> Outcomes:
    name = f"loaderbench-{next(_passes)}-"
    pool, owner = ThreadPoolExecutor(threads, name), os.getpid()
    waiting: deque[tuple[Job, Future[Any]]] = deque()

    def submit() -> None:
        job = next(jobs, None)
        if job is None:
            pool.shutdown(wait=False)  # a caller that stops by count never gets here again
        else:
            _attempt(fetcher.read_ahead, job)  # whatever is wrong with the job, preparing it reports
            waiting.append((job, pool.submit(pace.prepare, fetcher, job)))

    def take() -> tuple[Job, Any]:
        job, future = waiting.popleft()
        submit()  # now, while the caller holds one batch and not two, so that the number of buffers soon settles
        if timeout and not wait([future], timeout).done:
            raise RuntimeError(f"TensorizedLoader timed out after {timeout} seconds. Raise timeout, or set it to 0.")
        return job, _attempt(fetcher.finish, future.result())

    try:
        for _ in range(ahead):
            submit()
        while waiting and os.getpid() == owner:
            yield take()
        # Threads do not survive a fork, so a child that goes on with this pass makes the rest itself.
        yield from in_process(fetcher, chain([job for job, _ in waiting], jobs), pace, 0, 0, 0)
    finally:
        if os.getpid() == owner:
            pool.shutdown(wait=False, cancel_futures=True)
            _await_exit(name)


def _await_exit(name: str) -> None:
    """Not `join`: the collector may end a pass at any moment, even inside the lock that `join` needs."""
    deadline = perf_counter() + _EXIT_SECONDS
    while perf_counter() < deadline and any(
        thread.name.startswith(name) and thread.ident != threading.get_ident() for thread in threading.enumerate()
    ):
        sleep(50e-6)
