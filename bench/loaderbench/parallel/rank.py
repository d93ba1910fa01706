"""What torchrun runs for each rank of a notebook: a kernel, whose connection file appears as FOLDER/RANK.json."""

import os
import shutil
import signal
import sys
import threading
from pathlib import Path

from ipykernel.kernelapp import IPKernelApp

from loaderbench.system.atomic_files import atomic_path


def _end_with_the_notebook(folder: Path) -> None:
    os.read(0, 1)  # returns when the notebook closes the pipe, or dies
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)  # torchrun makes each rank lead a group, which holds its loader's workers


def main() -> None:
    folder, rank = Path(sys.argv[1]), os.environ["RANK"]
    threading.Thread(target=_end_with_the_notebook, args=[folder], daemon=True).start()
    sys.modules["ipywidgets"] = None  # type: ignore[assignment]  # widgets are not relayed, so progress bars use text
    kernel = IPKernelApp.instance()
    kernel.initialize(["-f", str(folder / f"starting-{rank}.json"), "--HistoryManager.enabled=False"])
    with atomic_path(folder / f"{rank}.json") as connection:
        shutil.copy(kernel.abs_connection_file, connection)
    kernel.start()


if __name__ == "__main__":
    main()
