"""Timing a graph loader in the Python that has it. The compiled peers are each built for a torch of their own."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from loaderbench.contenders.contender import UnavailableError
from loaderbench.contenders.graphs.allocator import tcmalloc_for
from loaderbench.measuring.graph_workloads import measure_graphs
from loaderbench.results.record import Case

VARIABLES = {"pyg": "LOADERBENCH_PYG_PYTHON", "dgl": "LOADERBENCH_DGL_PYTHON", "graphbolt": "LOADERBENCH_DGL_PYTHON"}
# What a peer's Python needs to time it, beside torch and torchvision.
PACKAGES = ("braceexpand", "charset-normalizer", "platformdirs", "psutil", "pydantic", "xxhash")


def measure_where_installed(loader: str, **parameters: Any) -> list[Case]:
    """`measure_graphs`, in the Python that the loader's variable names, or else in this one. A peer gets tcmalloc."""
    if loader not in VARIABLES:
        return measure_graphs(loader, **parameters)
    named = os.path.expanduser(os.environ.get(VARIABLES[loader], ""))
    python = named or sys.executable
    allocator = tcmalloc_for(python)
    if not named and not allocator:  # which only a new process can take
        return measure_graphs(loader, **parameters)
    with tempfile.TemporaryDirectory() as folder:
        # It gets this very package, and none of those that are installed beside it.
        Path(folder, "loaderbench").symlink_to(Path(__file__).parents[1])
        answer = Path(folder, "answer.json")
        request = json.dumps({"loader": loader, **parameters})
        command = [python, "-m", __name__, request, str(answer)]
        environment = os.environ | {"PYTHONPATH": folder, "DGLBACKEND": "pytorch"}
        if allocator:
            environment["LD_PRELOAD"] = f"{allocator} {os.environ.get('LD_PRELOAD', '')}".strip()
        try:
            done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        except OSError as error:
            raise UnavailableError(f"{VARIABLES[loader]} cannot be run ({error.strerror}). Name a Python.") from error
        if not answer.exists():
            fix = f"Run: {python} -m pip install {' '.join(PACKAGES)}" if "ModuleNotFoundError" in done.stderr else ""
            raise RuntimeError(f"{loader} failed in {python}:\n{done.stderr[-2000:]}{fix}")
        rows = json.loads(answer.read_text())
    if isinstance(rows, str):
        raise UnavailableError(rows)
    return [Case.model_validate(row) for row in rows]


def _answer(request: str) -> str | list[Any]:
    try:
        return [case.model_dump(mode="json") for case in measure_graphs(**json.loads(request))]
    except UnavailableError as error:
        return str(error)


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(_answer(sys.argv[1])))
