"""One IPython kernel a rank, which torchrun starts and watches."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import zmq
from jupyter_client.session import Session

from loaderbench.system.machine import cores

POLL_SECONDS = 0.2
GRACE_SECONDS = 10.0  # after one rank's error, for the others to reach the end of the cell
FIX = "The other ranks were stopped. Run the notebook again: it goes on from its last checkpoint, if it kept one."


class RankError(RuntimeError):
    """A rank died or raised. `details` is its traceback, or the end of torchrun's log."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


class RankKernels:
    """The ranks live while this process holds their standard input open, so none outlives it, however it ends."""

    def __init__(self, ranks: int) -> None:
        self.stopped = False
        self._ranks = ranks
        self._clients: list[_KernelClient] = []
        self._folder = tempfile.TemporaryDirectory(prefix="loaderbench-ranks-")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  # stop() closes it
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        torchrun += [f"--nproc-per-node={ranks}", f"--log-dir={self._folder.name}"]
        environment = {"OMP_NUM_THREADS": str(max(cores() // ranks, 1))} | dict(os.environ)
        environment.pop("JPY_PARENT_PID", None)  # it names this kernel's parent, not theirs
        self._torchrun = subprocess.Popen(
            [*torchrun, "-m", "loaderbench.parallel.rank", self._folder.name],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            env=environment,
        )
        # A kernel that shuts down ends its children, and waits until they have been reaped.
        threading.Thread(target=self._torchrun.wait, daemon=True).start()

    def execute(self, code: str, show: Callable[[str, dict[str, Any]], None]) -> None:
        """Run code on every rank, and `show` rank 0's messages. The ranks outlast an error only if all are idle."""
        try:
            self._connect()
            errors = self._await([client.execute(code) for client in self._clients], show)
        except BaseException:
            self.stop(patience=0)
            raise
        if errors:
            raise errors[0]

    def stop(self, patience: float = 2.0) -> None:
        """Give idle ranks `patience` seconds to exit in good order."""
        if self.stopped:
            return
        self.stopped = True
        if patience and self._torchrun.poll() is None:
            for client in self._clients:
                client.shut_down()
            with suppress(subprocess.TimeoutExpired):
                self._torchrun.wait(patience)
        try:
            self._torchrun.communicate(timeout=GRACE_SECONDS)  # which closes the ranks' input
        except subprocess.TimeoutExpired:
            self._torchrun.terminate()
        for client in self._clients:
            client.close()
        self._log.close()
        self._folder.cleanup()

    def _connect(self) -> None:
        for rank in range(len(self._clients), self._ranks):
            connection = Path(self._folder.name, f"{rank}.json")
            while not connection.exists():
                self._check_alive()
                time.sleep(POLL_SECONDS / 4)
            client = _KernelClient(connection)
            self._clients.append(client)
            while not client.answers(POLL_SECONDS):
                self._check_alive()
        self._folder.cleanup()  # now, since this process may be killed

    def _await(self, requests: list[str], show: Callable[[str, dict[str, Any]], None]) -> list[RankError]:
        """The errors in the order of their coming, once every rank is idle again."""
        busy, deadline = set(range(self._ranks)), float("inf")
        errors: list[RankError] = []
        while busy:
            self._check_alive()
            if time.monotonic() > deadline:
                raise RankError(f"{errors[0]}\n{FIX}", errors[0].details)
            zmq.select([client.output for client in self._clients], [], [], POLL_SECONDS)
            messages = [(rank, each) for rank, client in enumerate(self._clients) if (each := client.receive())]
            for rank, message in messages:
                kind, content = message["msg_type"], message["content"]
                ours = message["parent_header"].get("msg_id") == requests[rank]
                if kind == "status" and ours and content["execution_state"] == "idle":
                    busy.discard(rank)
                elif kind == "error" and ours:
                    summary = f"Rank {rank} of {self._ranks} raised {content['ename']}: {content['evalue']}"
                    errors.append(RankError(summary, "\n".join(content["traceback"])))
                    deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
                elif rank == 0:
                    show(kind, content)
        return errors

    def _check_alive(self) -> None:
        if self._torchrun.poll() is not None:
            self._log.seek(0)
            log = self._log.read().decode(errors="replace")
            raise RankError(f"{cause_of_death(log, self._ranks)} {FIX}", "\n".join(log.splitlines()[-40:]))


def cause_of_death(log: str, ranks: int) -> str:
    """From torchrun's last report. It also lists the ranks that torchrun itself then ended, with SIGTERM."""
    ends = [(int(rank), int(code)) for rank, code in re.findall(r"rank +: (\d+) .*\n +exitcode +: (-?\d+)", log)]
    if not ends:
        return f"torchrun ended before its ranks had finished. Its last output: {log.strip()[-200:] or 'none'}."
    rank, code = min(reversed(ends), key=lambda end: end[1] == -signal.SIGTERM)  # its own guess comes last
    if code > 0:
        return f"Rank {rank} of {ranks} exited with status {code}."
    hint = ", perhaps for want of memory" if code == -signal.SIGKILL else ""
    return f"Rank {rank} of {ranks} was killed by signal {-code} ({signal.strsignal(-code)}){hint}."


class _KernelClient:
    """jupyter_client's own need an event loop in release 7, which Colab has, and the notebook's is busy."""

    def __init__(self, connection_file: Path) -> None:
        self._connection = json.loads(connection_file.read_text())
        self._session = Session(key=self._connection["key"].encode())
        self._context = zmq.Context()
        self._shell = self._connect(zmq.DEALER, "shell")
        self._control = self._connect(zmq.DEALER, "control")
        self.output = self._connect(zmq.SUB, "iopub")
        self.output.subscribe(b"")

    def answers(self, seconds: float) -> bool:
        """Whether the kernel's output arrives yet. What it publishes before that is lost."""
        self._session.send(self._shell, "kernel_info_request")
        return bool(self.output.poll(int(1000 * seconds)))

    def execute(self, code: str) -> str:
        """Returns the request's id, which the output's parent header repeats."""
        content = {"code": code, "silent": False, "stop_on_error": False, "allow_stdin": False}
        request = self._session.msg("execute_request", content)
        self._session.send(self._shell, request)
        return str(request["msg_id"])

    def receive(self) -> dict[str, Any] | None:
        """The next message of the output, if one is waiting."""
        return self._session.recv(self.output, zmq.NOBLOCK)[1]

    def shut_down(self) -> None:
        self._session.send(self._control, "shutdown_request", {"restart": False})

    def close(self) -> None:
        self._context.destroy(linger=0)

    def _connect(self, kind: int, channel: str) -> zmq.Socket[bytes]:
        socket = self._context.socket(kind)
        socket.connect(f"tcp://{self._connection['ip']}:{self._connection[f'{channel}_port']}")
        return socket
