"""Ends the processes that a run leaves behind, even when the runner itself is killed.

They are known by a variable that they inherit, since torchrun's workers leave their parent's process group.
"""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def no_orphans() -> Iterator[None]:
    """Whatever is started in the block ends with it. A watcher waits for its input to close, as it does at a kill."""
    mark = f"LOADERBENCH_RUN_{secrets.token_hex(8).upper()}"
    with subprocess.Popen([sys.executable, "-P", __file__, mark], stdin=subprocess.PIPE, start_new_session=True):
        os.environ[mark] = "1"
        try:
            yield
        finally:
            del os.environ[mark]


def _end_marked(mark: str) -> None:
    ended: set[psutil.Process] = set()
    # Again until none is new, since one may have forked meanwhile.
    while marked := {one for one in psutil.process_iter(["environ"]) if mark in (one.info["environ"] or ())} - ended:
        for process in marked:
            with suppress(psutil.Error):
                process.kill()
        ended |= marked


if __name__ == "__main__":
    sys.stdin.read()
    _end_marked(sys.argv[1])
