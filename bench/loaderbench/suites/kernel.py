"""One notebook executed by papermill in a process of its own."""

import contextlib
import logging
import math
import os
import re
import signal
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import papermill
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

from loaderbench.markdown import one_line

logging.getLogger("papermill").addHandler(logging.NullHandler())  # or each failure would be printed twice


def execute(
    notebook: Path,
    output: Path,
    parameters: Mapping[str, Any],
    time_limit: float,
    show: Callable[[str], None],
    variables: Mapping[str, str] | None = None,
) -> str | None:
    """Run the notebook and keep it as `output`. Returns why it failed, if it did. `show` gets its latest words.

    `variables` are added to the kernel's environment.
    """
    deadline, progress = time.monotonic() + time_limit, _NotebookProgress(show)
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile() as log:
        try:
            papermill.execute_notebook(
                _literal(notebook),
                _literal(output),
                dict(parameters),
                kernel_name=NATIVE_KERNEL_NAME,
                language="python",
                kernel_manager_class=_manager(log, {**os.environ, **(variables or {})}),
                timeout_func=lambda cell: max(1, math.ceil(deadline - time.monotonic())),
                on_cell_start=progress.start_cell,
                stdout_file=progress,
                stderr_file=progress,
                progress_bar=False,
                skip_cells_with_tag="setup",  # they install packages
            )
        except papermill.PapermillExecutionError as error:
            return f"{error.ename}: {error.evalue}"
        except CellTimeoutError:
            return f"It ran past the time limit of {time_limit:g} s. Raise it with --time-limit."
        except DeadKernelError:
            return f"The kernel died, perhaps for want of memory. {_last_words(log)}".strip()
        except KeyboardInterrupt:
            logging.getLogger("asyncio").disabled = True  # it would print the traceback of the abandoned cell
            raise
        except RuntimeError as error:
            return f"The kernel did not start: {error}. {_last_words(log)}".strip()
    return None


def _manager(log: IO[bytes], environment: dict[str, str]) -> type[AsyncKernelManager]:
    class OwnInterpreter(AsyncKernelManager):
        """Starts this very Python, whatever kernels are registered, and leaves no process behind."""

        def __init__(self, **options: Any) -> None:
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            await super().start_kernel(stdout=log, stderr=log, env=environment, **options)

        async def cleanup_resources(self, restart: bool = False) -> None:  # type: ignore[override]
            # The kernel leads a process group. If it died by itself, its workers are still in there.
            if group := getattr(self.provisioner, "pgid", None):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, signal.SIGKILL)
            await super().cleanup_resources(restart)

    return OwnInterpreter


class _NotebookProgress:
    """Passes on each section's heading, and the last line that the notebook printed."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self.show = show

    def start_cell(self, cell: NotebookNode, cell_index: int) -> None:
        if cell.cell_type == "markdown" and (heading := re.match(r"#+ (.+)", cell.source)):
            self.show(one_line(heading[1]))

    def write(self, text: str) -> None:
        if line := _last_line(text):
            self.show(line)

    def flush(self) -> None:
        """papermill takes this object for a file."""


def _last_line(text: str) -> str:
    return one_line("".join(re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text).strip().splitlines()[-1:]))


def _last_words(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - 400))
    line = _last_line(log.read().decode(errors="replace"))
    return f"Its last output: {line}" if line else ""


def _literal(path: Path) -> str:
    """papermill reads a path as a format string."""
    return str(path.absolute()).replace("{", "{{").replace("}", "}}")
