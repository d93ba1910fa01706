"""A process that runs one task after another. It is replaced when it crashes, hangs or has lost its GPU."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import SkipTest

PASSED, FAILED, CRASHED, HUNG, SKIPPED, NOT_RUN = "passed", "failed", "crashed", "hung", "skipped", "not run"
_GRACE_SECONDS = 2.0  # in which a process that is out of time prints its stacks
_POLL_SECONDS = 0.1
_MOST_OUTPUT = 20_000  # characters


@dataclass(frozen=True)
class Outcome:
    status: str
    message: str = ""
    value: Any = None
    traceback: str = ""
    output: str = ""  # all that the process printed meanwhile, which after a crash or a hang ends with its stacks
    seconds: float = 0.0


class Worker:
    """Tasks are functions of the module `tasks`, which also has `is_healthy()`. The process starts at once.

    It is spawned, since CUDA does not survive a fork, and leads a process group, so that its own workers end with it.
    """

    def __init__(self, tasks: str, log: Path, variables: dict[str, str]) -> None:
        self._arguments = tasks, log, variables
        self._log = log
        self._process: Any = None
        self._closed = False
        self._start()

    def call(self, seconds: float, task: str, *arguments: Any) -> Outcome:
        if self._closed:
            return Outcome(NOT_RUN, "the command was interrupted")
        if self._process is None:
            self._start()
        process = self._process
        started = time.monotonic()
        printed = self._log.stat().st_size
        fields = None
        with suppress(EOFError, OSError):
            self._connection.send((time.time() + seconds, task, arguments))
            # Polled, since a forked worker of its own would keep the connection and the sentinel open.
            while process.is_alive() and time.monotonic() < started + seconds + _GRACE_SECONDS:
                if self._connection.poll(_POLL_SECONDS):
                    break
            if self._connection.poll():
                fields = self._connection.recv()
        spent = time.monotonic() - started
        if fields is None and spent >= seconds:
            fields = {"status": HUNG, "message": f"it had not ended after {seconds:.0f} s"}
        elif fields is None:
            process.join(_GRACE_SECONDS)
            fields = {"status": CRASHED, "message": _ending(process.exitcode)}
        if not fields.pop("healthy", False):
            self._stop()
        output = self._log.read_bytes()[printed:].decode(errors="replace")[-_MOST_OUTPUT:]
        return Outcome(**fields, output=output, seconds=round(spent, 2))

    def close(self) -> None:
        """Any thread may call it, and a call under way then ends."""
        self._closed = True
        self._stop()

    def _start(self) -> None:
        self._log.touch()
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        with theirs:
            process = context.Process(target=_serve, args=(theirs, *self._arguments))
            process.start()
        self._process = process

    def _stop(self) -> None:
        process = self._process
        self._process = None
        if process is not None:
            with suppress(AttributeError, OSError):  # Windows has no groups
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.join(_GRACE_SECONDS)


def _ending(code: int | None) -> str:
    if code is not None and code < 0:
        return f"its process was killed by a signal: {signal.strsignal(-code)}"
    return f"its process ended with exit code {code}"


def _serve(connection: Connection, tasks: str, log: Path, variables: dict[str, str]) -> None:
    with suppress(AttributeError):
        os.setsid()
    os.environ.update(variables)
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    faulthandler.enable()
    multiprocessing.set_start_method(None, force=True)  # a loader's workers start as they would in a user's script
    with suppress(Exception):  # while another worker is at its first task; this one reports a failure with its own
        import_module(tasks)
    with suppress(EOFError):
        while True:
            deadline, task, arguments = connection.recv()
            faulthandler.dump_traceback_later(max(deadline - time.time(), 0.01), exit=True)
            fields = _attempt(tasks, task, arguments)
            fields["healthy"] = fields["status"] != FAILED or _attempt(tasks, "is_healthy", ()).get("value")
            faulthandler.cancel_dump_traceback_later()
            sys.stdout.flush()
            connection.send(fields)


def _attempt(tasks: str, task: str, arguments: tuple[Any, ...]) -> dict[str, Any]:
    try:
        return {"status": PASSED, "value": getattr(import_module(tasks), task)(*arguments)}
    except SkipTest as reason:
        return {"status": SKIPPED, "message": str(reason)}
    except Exception as error:
        message = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        return {"status": FAILED, "message": message, "traceback": traceback.format_exc()}
