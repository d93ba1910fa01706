"""The new process whose start is timed.

The clock runs while it imports the loader's own libraries, builds the loader and takes a batch. It stands still for
what every training script needs anyway, which is Python, torch, torchvision and the dataset, and for the benchmark.
The benchmark is imported after the libraries, since it would bring Numba and much of the tensorized loader with it.
"""

import pickle
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import Any


def time_start(
    request: Path, libraries: Sequence[str], clock: Callable[[], float] = perf_counter
) -> tuple[float, dict[str, Any]]:
    """The seconds, and the fields of the loader's case if the request has an effort for measuring it afterwards."""
    import_module("torchvision")
    start = clock()
    for library in libraries:
        import_module(library)
    seconds = clock() - start

    from loaderbench.measuring.alone import measure_alone

    with request.open("rb") as file:
        kind, job, workers, effort = pickle.load(file)
    contender = kind(job)
    preparation = contender.prepare()
    if preparation.path is None:  # what is prepared in memory is prepared in every process
        seconds += preparation.seconds

    start = clock()
    batches = iter(contender.loader(workers))
    next(batches)
    seconds += clock() - start
    del batches  # the loader stops its work
    return seconds, dict(measure_alone(contender, workers, effort)) if effort else {}


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(pickle.dumps(time_start(Path(sys.argv[1]), sys.argv[3:])))
