"""Worker processes, as the caller sees them."""

import signal
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from multiprocessing.connection import wait
from multiprocessing.reduction import ForkingPickler
from time import perf_counter
from typing import Any

import torch

from loaderbench.jit.compiler import inheritance
from loaderbench.loading.config import LoaderConfig
from loaderbench.loading.deferred import warm_up
from loaderbench.loading.fetcher import Fetched
from loaderbench.loading.gpu.transfer import pinned
from loaderbench.loading.workers.processes.channel import Channel
from loaderbench.loading.workers.processes.messages import unpack
from loaderbench.loading.workers.processes.shared_memory import Arena
from loaderbench.loading.workers.processes.worker import STOP, WorkerConfig, run_worker
from loaderbench.loading.workers.threads import default_threads, timed_out
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.system.thread_pool import Task, ThreadPool, await_exit
from loaderbench.torch_internals import ExceptionWrapper, pin_memory

_EXIT_SECONDS = 5.0  # for a worker to finish its batch, as in DataLoader, and again to obey SIGTERM
_pool_numbers = count()


@dataclass
class _Worker:
    process: Any
    channel: Channel
    arena: Arena
    pending: int = 0  # jobs
    released: bool = False  # it has been told to end


class WorkerPool:
    """Jobs go to the workers in turn, and are answered in order."""

    def __init__(self, config: LoaderConfig, key: int, arenas: list[Arena]) -> None:
        loader = config.loader
        self._context: Any = loader.multiprocessing_context or torch.multiprocessing
        self._timeout = loader.timeout
        self._stop = self._context.Semaphore(0)  # not an Event, whose lock a killed worker may hold
        each = WorkerConfig(
            config.fetch,
            loader.worker_init_fn,
            loader.num_workers,
            base_seed=key >> 2,
            threads=max(default_threads(True, config.local_ranks) // loader.num_workers, 1),
            unread=(loader.prefetch_factor or 2) + 1,
        )
        self._unstarted = [each] * loader.num_workers  # once empty, nothing here leads back to the loader
        self._arenas = arenas + [Arena() for _ in range(loader.num_workers - len(arenas))]
        self._workers: list[_Worker] = []
        self._sent: deque[tuple[BatchIndices, _Worker, Task | None]] = deque()
        self._turn = 0
        gpu = config.device if config.device is not None and config.device.type == "cuda" else None
        self._pin = pin_memory if gpu is None else pinned
        self._pin_device = None
        if config.pins:
            self._pin_device = torch.cuda.current_device() if gpu is None or gpu.index is None else gpu.index
        self._pinning_name = f"loaderbench-pin-{next(_pool_numbers)}-"
        self._pinning = ThreadPool(1, self._pinning_name)

    @property
    def pending(self) -> int:
        """The jobs that have been sent and not received."""
        return len(self._sent)

    def restart(self) -> None:
        """Begin an epoch. What is left of the last is dropped."""
        while self._sent:
            self.receive()
        self._turn = 0

    def send(self, job: BatchIndices) -> None:
        """A worker starts with its first job, and so is at work while the next one starts."""
        if self._turn == len(self._workers):
            self._start_worker()
        worker = self._workers[self._turn]
        self._turn = (self._turn + 1) % len(self._arenas)
        worker.channel.send(bytes(ForkingPickler.dumps((job, worker.arena.reclaim()))))
        worker.pending += 1
        task = None if self._pin_device is None else self._pinning.submit(partial(self._pinned, job, worker))
        self._sent.append((job, worker, task))

    def start_others(self) -> None:
        """Those without a job too: `worker_init_fn` runs in each, and each copies the dataset as it is now."""
        while self._unstarted:
            self._start_worker()

    def receive(self) -> tuple[BatchIndices, Fetched | Exception]:
        """The oldest job, with its batch or its error. It raises if a worker has died, or the time runs out."""
        job, worker, task = self._sent.popleft()
        if task is not None and not self._pinning.wait(task, self._timeout):
            raise timed_out(self._timeout)
        outcome = [self._answer(job, worker, self._timeout) if task is None else task.outcome()]
        worker.pending -= 1
        return job, outcome.pop()

    def release_idle(self) -> None:
        """No more jobs will come, so those that have none may end while the others work."""
        for worker in self._workers:
            if not worker.pending:
                self._release(worker)

    def close(self) -> list[Arena]:
        """End the workers, each after the batch that it is making. Returns their arenas."""
        self._pinning.cancel()
        self._pinning.close()
        try:
            for worker in self._workers:
                self._stop.release()
                self._release(worker)
            self._join()
        finally:
            for end in ("terminate", "kill"):
                for worker in self._workers:
                    getattr(worker.process, end)()
                self._join()
        await_exit(self._pinning_name)
        for worker in self._workers:
            worker.channel.close()
        self._sent.clear()
        self._workers.clear()
        return self._arenas

    def _start_worker(self) -> None:
        number = len(self._workers)
        arena = self._arenas[number]
        config = self._unstarted.pop()
        ours, theirs = self._context.Pipe()
        with theirs:
            arguments = (config, number, theirs, self._stop, arena.allocator())
            process = self._context.Process(target=run_worker, args=arguments, daemon=True)
            process.start()
        self._workers.append(_Worker(process, Channel(ours, config.unread), arena))

    def _release(self, worker: _Worker) -> None:
        if not worker.released:
            worker.released = True
            worker.channel.send(STOP)

    def _join(self) -> None:
        deadline = perf_counter() + _EXIT_SECONDS
        for worker in self._workers:
            worker.process.join(max(deadline - perf_counter(), 0))

    def _answer(self, job: BatchIndices, worker: _Worker, timeout: float) -> Fetched | Exception:
        message = self._message(worker, timeout)
        try:
            answer = unpack(message, worker.arena)
            if isinstance(answer, ExceptionWrapper):
                answer.reraise()
        except Exception as error:
            return error.with_traceback(None)  # whose frames would keep the workers in a cycle
        fetched, kernels = answer
        warm_up.hear(fetched.new_steps)
        inheritance.hear(kernels)
        return replace(fetched, job=job if fetched.job else job.take([]))

    def _pinned(self, job: BatchIndices, worker: _Worker) -> Fetched | Exception:
        torch.set_num_threads(1)  # for this thread, as in DataLoader's
        answer = self._answer(job, worker, 0)
        if isinstance(answer, Fetched):
            try:
                with torch.cuda.device(self._pin_device):
                    answer.work = self._pin(answer.work)
            except Exception as error:
                return error
        return answer

    def _message(self, worker: _Worker, timeout: float) -> bytes:
        connection = worker.channel.connection
        deadline = perf_counter() + timeout
        while True:
            running = {one.process.sentinel: one for one in self._workers if one is worker or not one.released}
            ready = wait([connection, *running], max(deadline - perf_counter(), 0) if timeout else None)
            if not ready:
                raise timed_out(timeout)
            if connection in ready:
                with suppress(EOFError, OSError):
                    return connection.recv_bytes()
                raise _died(worker.process)
            for ended in map(running.__getitem__, ready):
                if ended is worker or not ended.released:  # on the pinning thread, that may have changed meanwhile
                    raise _died(ended.process)


def _died(process: Any) -> RuntimeError:
    process.join(_EXIT_SECONDS)
    code = process.exitcode or 0
    cause = f"was killed by signal: {signal.strsignal(-code)}" if code < 0 else f"had exit code {code}"
    return RuntimeError(
        f"DataLoader worker (pid {process.pid}) exited unexpectedly: it {cause}. "
        "If memory ran out, lower num_workers or prefetch_factor. With num_workers=0 you may see the cause."
    )
