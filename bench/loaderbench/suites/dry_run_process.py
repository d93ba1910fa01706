"""A trial of the user's own code, in a process of its own, before any run depends on it."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any


def try_own_code(jobs: Sequence[Mapping[str, Any]], train: bool, time_limit: float) -> str:
    """Try each set of notebook parameters, and return a digest of the datasets that they gave.

    Without `train`, the import paths are only imported. Raises `ValueError` with the user's lines of the traceback.
    """
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "trial.json")
        exchange.write_text(json.dumps({"jobs": jobs, "train": train}))
        try:
            with Path(folder, "log").open("wb") as log:
                command = [sys.executable, "-B", "-m", "loaderbench.suites.dry_run", str(exchange)]
                status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=time_limit)
        except subprocess.TimeoutExpired:
            raise ValueError(
                f"Trying your own code took over the time limit of {time_limit:g} s. If importing it starts training, "
                'put that under `if __name__ == "__main__":`. If it downloads data, raise --time-limit.'
            ) from None
        answer = json.loads(exchange.read_text())
        if "digest" in answer:
            return str(answer["digest"])
        last = "".join(Path(folder, "log").read_text(errors="replace").strip().splitlines()[-1:])
    raise ValueError(answer.get("error") or f"Your own code ended Python with status {status}. {last}".strip())
