"""What the tensorized loader costs where it has nothing to gain: at its start, and on code that it runs as it is.

Run as `python -m loaderbench.measuring.overheads [PATH]`, which also writes the tables to PATH.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
from torch.utils.data import DataLoader
from torchvision import transforms

import loaderbench as lb
from loaderbench.measuring.operations import TRANSFORMS
from loaderbench.measuring.timing import drain
from loaderbench.results.tables.document import Heading, table_of, to_markdown

ROUNDS, SIDE, BATCH_SIZE = 15, 32, 128


class OwnDataset(lb.ArrayDataset):
    def __getitem__(self, index: int) -> Any:
        return super().__getitem__(index)


def _arrays(count: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    return random.integers(0, 256, (count, SIDE, SIDE, 3), np.uint8), random.integers(0, 10, count)


def print_first_batch_seconds() -> None:
    dataset = lb.ArrayDataset(*_arrays(50_000), transform=TRANSFORMS["recipe flip-crop"](SIDE))
    start = perf_counter()
    next(iter(lb.TensorizedLoader(dataset, BATCH_SIZE, shuffle=True)))
    print(perf_counter() - start)


def first_batches() -> list[dict[str, str]]:
    """Two new processes that share a compile cache, which starts empty."""
    program = "from loaderbench.measuring.overheads import print_first_batch_seconds as run; run()"
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        seconds = [float(subprocess.check_output([sys.executable, "-c", program], env=environment)) for _ in range(2)]
    return [
        {"Compile cache": name, "First batch": f"{s:.2f} s"}
        for name, s in zip(("empty", "filled"), seconds, strict=True)
    ]


def as_it_is(name: str, dataset: Any, workers: int) -> dict[str, str]:
    def microseconds(loader: DataLoader[Any]) -> float:
        start = perf_counter()
        images = drain(loader)
        return (perf_counter() - start) / images * 1e6

    loaders = [kind(dataset, BATCH_SIZE, True, num_workers=workers) for kind in (DataLoader, lb.TensorizedLoader)]
    rounds = [[microseconds(loader) for loader in loaders] for _ in range(ROUNDS + 1)][1:]
    stock, ours = (f"{median(column):.1f}" for column in zip(*rounds, strict=True))
    added = f"{median(b - a for a, b in rounds):+.1f}"
    return {"Data set": name, "Workers": str(workers), "stock, µs": stock, "tensorized, µs": ours, "Added, µs": added}


def main() -> None:
    recipe = TRANSFORMS["recipe flip-crop"](SIDE)
    with_lambda = transforms.Compose([*recipe.transforms[:-1], transforms.Lambda(abs), recipe.transforms[-1]])
    datasets = {
        "a list of numbers": list(zip(range(20_000), range(20_000), strict=True)),
        "its own __getitem__": OwnDataset(*_arrays(4096), transform=recipe),
        "a lambda in the transform": lb.ArrayDataset(*_arrays(4096), transform=with_lambda),
    }
    rows = [as_it_is(name, dataset, workers) for name, dataset in datasets.items() for workers in (0, 2)]
    method = (
        f"Written by python -m loaderbench.measuring.overheads, on {os.cpu_count()} cores. Images are random, "
        f"{SIDE} pixels a side, flipped, cropped and normalised in batches of {BATCH_SIZE}. The first batch includes "
        f"importing the loader and Numba. Times are a sample's: medians of {ROUNDS} interleaved epochs, with the start "
        "of the workers."
    )
    text = to_markdown([Heading("Overheads", 1), method, table_of(first_batches(), labels=1), table_of(rows, labels=1)])
    print(text, end="")
    for path in sys.argv[1:2]:
        Path(path).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
