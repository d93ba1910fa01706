"""The command's own process. It never imports torch, so no failure on the GPU can end it or lose its record."""

import math
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

from loaderbench.gpu_check.record import EXPERIMENTS, FIRST_CHECK, REHEARSAL, Findings, line_of, ratio_text
from loaderbench.gpu_check.usable import Driver, ask_driver, why_unusable
from loaderbench.gpu_check.worker import NOT_RUN, PASSED, SKIPPED, Outcome, Worker
from loaderbench.system import disturbance
from loaderbench.system.machine import cores

_TASKS = "loaderbench.gpu_check.tasks"
_MOST_WORKERS = 6
# Shares of the time limit: the most for one check, what checks leave for the timings, and what each of those measures.
_ONE_CHECK, _RESERVED, _MEASURED = 0.3, 0.2, 0.04
_CLOSING_SECONDS = 4.0
_UNREACHED = Outcome(NOT_RUN, "the command ended before it")
_OUT_OF_TIME = Outcome(NOT_RUN, "the time ran out. Give more --seconds, or pick it with --only")

Say = Callable[[str], None]


def check_gpu(folder: Path, rehearsal: bool, seconds: float, only: Sequence[str], say: Say) -> Findings:
    """Run the checks and timings whose names match a pattern of `only`, or all, and keep their record in `folder`."""
    if not 0 < seconds < math.inf:
        raise ValueError(f"--seconds is {seconds:g}. Give a positive number.")
    end = time.monotonic() + seconds - _CLOSING_SECONDS
    driver = Driver() if rehearsal else ask_driver()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="loaderbench-gpu-", ignore_cleanup_errors=True)))
        variables = _variables(scratch, rehearsal)
        count = 1 if driver.exclusive else min(max(cores(), 2), _MOST_WORKERS)
        pool = stack.enter_context(ThreadPoolExecutor(count))
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        workers = [stack.enter_context(closing(Worker(_TASKS, scratch / f"{n}.log", variables))) for n in range(count)]
        findings = _describe(workers[0], driver, rehearsal, end)
        _select(findings, only)
        findings.clear(folder)
        findings.write(folder)
        say(REHEARSAL if rehearsal else f"{findings.environment['hardware']['accelerator']}, driver {driver.version}")

        run = _Run(findings, folder, say, seconds, end)
        run.checks(workers, pool)
        for worker in workers[1:]:  # the timings have the GPU and the cores to themselves
            worker.close()
        run.timings(workers[0])
    ratios = [f"{name}: {ratio_text(estimate)}" for name, estimate in findings.ratios().items()]
    say("\n".join(["", *findings.summary(), *ratios]))
    return findings


@dataclass
class _Run:
    findings: Findings
    folder: Path
    say: Say
    seconds: float
    end: float
    triton: bool = True

    def checks(self, workers: list[Worker], pool: ThreadPoolExecutor) -> None:
        outcomes = self.findings.checks
        end = self.end - self.seconds * _RESERVED * bool(self.findings.timings)
        idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in workers:
            idle.put(worker)

        def check(name: str) -> Outcome:
            worker = idle.get()
            try:
                return self._call(worker, min(end - time.monotonic(), self.seconds * _ONE_CHECK), "check", name)
            finally:
                idle.put(worker)

        if FIRST_CHECK in outcomes:  # alone, since a Triton that crashes would take most of the others with it
            outcomes[FIRST_CHECK] = check(FIRST_CHECK)
            self.triton = outcomes[FIRST_CHECK].status in (PASSED, SKIPPED)
            self._tell(FIRST_CHECK)
        names = {pool.submit(check, name): name for name in outcomes if name != FIRST_CHECK}
        for future in as_completed(names):
            outcomes[names[future]] = future.result()
            self._tell(names[future])

    def timings(self, worker: Worker) -> None:
        outcomes = self.findings.timings
        for at, name in enumerate(outcomes, 1):
            limit = (self.end - time.monotonic()) * (1 if at == len(outcomes) else 2 / 3)
            outcomes[name] = self._call(worker, limit, "timing", name, self.seconds * _MEASURED)
            self._tell(f"timing, {name}")

    def _call(self, worker: Worker, seconds: float, task: str, *arguments: Any) -> Outcome:
        if seconds < 1:
            return _OUT_OF_TIME
        return worker.call(seconds, task, self.findings.rehearsal, self.triton, *arguments)

    def _tell(self, name: str) -> None:
        self.findings.write(self.folder)
        self.say(line_of(name, self.findings.outcomes[name]))


def _variables(scratch: Path, rehearsal: bool) -> dict[str, str]:
    """The workers' files are removed with `scratch`, also after a crash."""
    variables = {"TMPDIR": str(scratch), "LOADERBENCH_CACHE": str(scratch / "cache"), "LOADERBENCH_GPU_MIB": ""}
    variables |= {
        "TRITON_INTERPRET": str(int(rehearsal)),
        disturbance.VARIABLE: os.environ.get(disturbance.VARIABLE, "3"),
    }
    return variables | ({"CUDA_VISIBLE_DEVICES": "", "OMP_WAIT_POLICY": "PASSIVE"} if rehearsal else {})


def _describe(worker: Worker, driver: Driver, rehearsal: bool, end: float) -> Findings:
    def value_of(task: str, *arguments: Any) -> Any:
        outcome = worker.call(end - time.monotonic(), task, *arguments)
        if outcome.message.startswith("ModuleNotFoundError"):
            raise ValueError(f"{outcome.message}. Install loaderbench's own dependencies: in its folder, pip install .")
        if outcome.status != PASSED:
            raise ValueError(f"the checks could not start: {outcome.message}\n{outcome.traceback or outcome.output}")
        return outcome.value

    if not rehearsal and (reason := why_unusable(driver, value_of("try_torch"))):
        raise ValueError(reason)
    facts = value_of("describe", rehearsal)
    if driver.version:
        facts["environment"]["packages"]["nvidia-driver"] = driver.version
    return Findings(rehearsal, facts["environment"], facts["gpu"], facts["checks"])


def _select(findings: Findings, only: Sequence[str]) -> None:
    names = [*findings.expected, *(f"timing, {name}" for name in EXPERIMENTS)]
    for pattern in only:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise ValueError(f"--only {pattern!r} matches no check. Choose from: {'; '.join(names)}.")
    chosen = [name for name in names if not only or any(fnmatchcase(name, pattern) for pattern in only)]
    findings.checks = {name: _UNREACHED for name in findings.expected if name in chosen}
    findings.timings = {name: _UNREACHED for name in EXPERIMENTS if f"timing, {name}" in chosen}
