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

import numpy as np

from loaderbench.loading.crew import Crew, crew_size
from loaderbench.loading.fetcher import Fetched, Fetcher
from loaderbench.loading.job import Job
from loaderbench.loading.kernels import sharing
from loaderbench.loading.pace import Pace
from loaderbench.machine import cores_per_rank

# A batch that failed is handed on as its error, so that the caller may catch it and go on, as with DataLoader.
Outcomes = Generator[tuple[Job, Fetched | Exception], None, None]

_MOST_SHARED_BYTES = 2**24  # on larger batches, threads that are out of step wait less for the memory
_EXIT_SECONDS = 2.0  # a thread that is still busy then ends by itself, after its batch
_passes = count()


def default_threads(decodes: bool, ranks: int | None = None) -> int:
    """This process's share of the cores. A few saturate the memory on arrays; past 16, decoding waits for the GIL."""
    return min(cores_per_rank(ranks), 16 if decodes else 4)


def in_process(fetcher: Fetcher, jobs: Iterator[Job], pace: Pace, threads: int, ahead: int, timeout: float) -> Outcomes:
    decodes = fetcher.source is not None and fetcher.source.decodes

    def make(job: Job) -> Fetched | Exception:
        try:
            return fetcher.finish(pace.prepare(fetcher, job) if threads else fetcher.prepare(job))
        except Exception as error:
            return error

    if threads > 1 and fetcher.shares and (size := crew_size(threads)) > 1:
        jobs = yield from _together(fetcher, jobs, pace, size)
    while not (threads and (decodes or pace.slow)):
        job = next(jobs, None)
        if job is None:
            return
        yield job, make(job)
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
    fetcher: Fetcher, jobs: Iterator[Job], pace: Pace, size: int
) -> Generator[tuple[Job, Fetched | Exception], None, Iterator[Job]]:
    """Make batches on this thread, with a crew while the caller comes straight back. Returns the jobs that are left.

    A batch that the crew is still writing is handed over once the next has been begun, so the crew never waits for
    Python. A sampler that is not read an epoch at a time is never read ahead for this.
    """
    name, owner = f"loaderbench-{next(_passes)}-", os.getpid()
    crew, small, large = Crew(size, name), False, False
    begun: deque[Job] = deque()
    prepared: deque[Any] = deque()
    pace.begin()
    try:
        while os.getpid() == owner and not small and not (pace.slow and (large or pace.busy)):
            if pace.eager:
                crew.hire()
            elif pace.busy:
                crew.dismiss()
            started = perf_counter()
            while not begun or (crew.running and len(begun) == 1):
                job = None if begun and type(begun[0].indices) is not np.ndarray else next(jobs, None)
                if job is not None:
                    begun.append(job)
                    prepared.append(_led(crew, pace, fetcher, job))
                elif begun:
                    crew.settle()
                else:
                    return jobs
            outcome = [_attempt(fetcher.finish, prepared.popleft())]
            if type(outcome[0]) is Fetched:
                nbytes = outcome[0].work[0].nbytes
                small = nbytes < sharing.LEAST_UNAWAITED_WORK or len(begun[0].positions) == 1
                large = nbytes >= _MOST_SHARED_BYTES
            made = perf_counter()
            yield begun.popleft(), outcome.pop()
            pace.hear(made - started, perf_counter() - made)
        return chain(begun, jobs)
    finally:
        crew.dismiss()
        _await_exit(name)


def _led(crew: Crew, pace: Pace, fetcher: Fetcher, job: Job) -> Any:
    try:
        return crew.lead(pace.prepare, fetcher, job)
    except MemoryError:  # it may be that of the batch before, which is then not whole
        raise
    except Exception as error:
        return error


def _await_exit(name: str) -> None:
    """Not `join`: the collector may end a pass at any moment, even inside the lock that `join` needs."""
    deadline = perf_counter() + _EXIT_SECONDS
    while perf_counter() < deadline and any(
        thread.name.startswith(name) and thread.ident != threading.get_ident() for thread in threading.enumerate()
    ):
        sleep(50e-6)
