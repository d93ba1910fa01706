"""Talking to one rank's kernel.

jupyter_client's own clients need an event loop in release 7, which Colab has, and the notebook's is busy with the cell.
"""

import json
from pathlib import Path
from typing import Any

import zmq
from jupyter_client.session import Session


class KernelClient:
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
