"""Making batches in this process: on the caller's thread while they are quick, and ahead on threads once not."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import chain, count
from time import perf_counter, sleep
from typing import Any

from loaderbench.loading.crew import Crew
from loaderbench.loading.fetcher import Fetched, Fetcher
from loaderbench.loading.job import Job
from loaderbench.machine import cores_per_rank

# A batch that failed is handed on as its error, so that the caller may catch it and go on, as with DataLoader.
Outcomes = Generator[tuple[Job, Fetched | Exception], None, None]

_SLOW_SECONDS = 250e-6  # below this, handing a batch between threads costs what the threads gain
_SLOW_IN_A_ROW = _AWAY_IN_A_ROW = 3
_LITTLE = 1 / 8  # of a batch's time: a caller that stays away longer gains more from batches made ahead
_EXIT_SECONDS = 2.0  # a thread that is still busy then ends by itself, after its batch
_passes = count()


def default_threads(decodes: bool, ranks: int | None = None) -> int:
    """This process's share of the cores. A few saturate the memory on arrays; past 16, decoding waits for the GIL."""
    return min(cores_per_rank(ranks), 16 if decodes else 4)


class Pace:
    """Whether a loader's batches have lately been slow to prepare. It lasts from pass to pass."""

    slow = False
    _slow_in_a_row = 0

    def prepare(self, fetcher: Fetcher, job: Job) -> Any:
        started = perf_counter()
        prepared = fetcher.prepare(job)
        if perf_counter() - started > _SLOW_SECONDS:
            self._slow_in_a_row = min(self._slow_in_a_row + 1, 2 * _SLOW_IN_A_ROW)
        else:
            self._slow_in_a_row //= 2
        self.slow = self._slow_in_a_row >= _SLOW_IN_A_ROW
        return prepared


def in_process(fetcher: Fetcher, jobs: Iterator[Job], pace: Pace, threads: int, ahead: int, timeout: float) -> Outcomes:
    decodes = fetcher.source is not None and fetcher.source.decodes

    def make(job: Job) -> Fetched:
        return fetcher.finish(pace.prepare(fetcher, job) if threads else fetcher.prepare(job))

    while not (threads and (decodes or pace.slow)):
        job = next(jobs, None)
        if job is None:
            return
        yield job, _attempt(make, job)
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
            waiting.append((job, pool.submit(_attempt, partial(pace.prepare, fetcher), job)))

    def take() -> tuple[Job, Any]:
        job, future = waiting.popleft()
        submit()  # now, while the caller holds one batch and not two, so that the number of buffers soon settles
        if timeout and not wait([future], timeout).done:
            raise RuntimeError(f"TensorizedLoader timed out after {timeout} seconds. Raise timeout, or set it to 0.")
        return job, _attempt(fetcher.finish, future.result())

    try:
        if threads > 1 and fetcher.source is not None and fetcher.shares:
            jobs = yield from _together(fetcher, jobs, Crew(pool, threads), owner)
        for _ in range(ahead if os.getpid() == owner else 0):
            submit()
        while waiting and os.getpid() == owner:
            yield take()
        # Threads do not survive a fork, so a child that goes on with this pass makes the rest itself.
        yield from in_process(fetcher, chain([job for job, _ in waiting], jobs), pace, 0, 0, 0)
    finally:
        if os.getpid() == owner:
            pool.shutdown(wait=False, cancel_futures=True)
            _await_exit(name)


def _together(
    fetcher: Fetcher, jobs: Iterator[Job], crew: Crew, owner: int
) -> Generator[tuple[Job, Fetched | Exception], None, Iterator[Job]]:
    """Make each batch on demand while the caller comes straight back for the next. Returns the jobs that are left."""
    away_in_a_row, job = 0, next(jobs, None)
    while job is not None and crew.needed and away_in_a_row < _AWAY_IN_A_ROW and os.getpid() == owner:
        started = perf_counter()
        outcome = [_attempt(fetcher.finish, _attempt(partial(crew.lead, fetcher.prepare), job))]
        made, following = perf_counter(), next(jobs, None)
        if following is None:
            crew.pool.shutdown(wait=False)
        yield job, outcome.pop()
        away_in_a_row = away_in_a_row + 1 if perf_counter() - made > (made - started) * _LITTLE else 0
        job = following
    return jobs if job is None else chain([job], jobs)


def _await_exit(name: str) -> None:
    """Not `join`: the collector may end a pass at any moment, even inside the lock that `join` needs."""
    deadline = perf_counter() + _EXIT_SECONDS
    while perf_counter() < deadline and any(
        thread.name.startswith(name) and thread.ident != threading.get_ident() for thread in threading.enumerate()
    ):
        sleep(50e-6)
