"""The time to a new process's first batch: cold, with every compile cache empty, and warm, with what that left."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from loaderbench.contenders.contender import Contender
from loaderbench.measuring.alone import Effort, worker_choices
from loaderbench.results.record import Case
from loaderbench.system.cache_folder import cache_dir
from loaderbench.system.disturbance import Watch

# Numba's holds our kernels, and would hold FFCV's if it cached them. The last is for whatever else a library keeps.
CACHE_VARIABLES = (
    "NUMBA_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "CUPY_CACHE_DIR",
    "XDG_CACHE_HOME",
)


def measure_starts(contender: Contender, workers: int | None, effort: Effort, name: str) -> Case:
    """At `workers`, or with one for each core. Prepared files are made beforehand. The speed is the warm process's."""
    count = worker_choices(contender, workers)[-1]
    contender.prepare()
    watch = Watch()
    with tempfile.TemporaryDirectory() as scratch:

        def start_cold() -> tuple[float, Path]:
            caches = Path(tempfile.mkdtemp(dir=scratch))
            return _start(contender, count, None, caches)[0], caches

        cold, filled = watch.repeat(start_cold)
        warm, fields = watch.repeat(lambda: _start(contender, count, effort, filled))
    starts = {"cold_start_seconds": cold, "warm_start_seconds": warm, "start_disturbance": watch.disturbance}
    return Case.model_validate(fields | starts | {"name": name})


def _start(contender: Contender, workers: int, effort: Effort | None, folder: Path) -> tuple[float, dict[str, Any]]:
    request = folder / "request"
    answer = folder / "answer"
    with request.open("wb") as file:
        pickle.dump((type(contender), contender.job, workers, effort), file, pickle.HIGHEST_PROTOCOL)
    variables = {variable: str(folder / variable) for variable in CACHE_VARIABLES}
    variables["LOADERBENCH_CACHE"] = str(cache_dir())  # the prepared files stay where they are
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    program = [sys.executable, "-m", "loaderbench.measuring.start_process"]
    command = [*program, str(request), str(answer), *contender.libraries]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"A new process for the loader ended with status {done.returncode}:\n{done.stderr[-2000:]}")
    return pickle.loads(answer.read_bytes())
