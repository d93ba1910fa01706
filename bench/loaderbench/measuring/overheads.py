"""The seconds that everything but steady loading takes: starting, opening, packing, diagnosing and the commands."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from ignite.engine import Engine
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

import loaderbench as lb
from loaderbench.measuring import synthetic
from loaderbench.results.record import Metric

Timings = Iterator[tuple[str, float]]
DOCTOR_SECONDS = 2
_FIRST_BATCH = """\
import time, loaderbench as lb
from loaderbench.measuring.synthetic import array_dataset
dataset = array_dataset(50_000, 32, 32)
start = time.perf_counter()
next(iter(lb.TensorizedLoader(dataset, 128, shuffle=True)))
print(time.perf_counter() - start)
"""


def measure_overheads(parts: list[str]) -> list[Metric]:
    """One timing of each thing that the named parts do."""
    known = {part.__name__: part for part in (starting, opening, packing, diagnosing, commands)}
    if unknown := set(parts) - set(known):
        raise ValueError(f"parts has {', '.join(sorted(unknown))}. Choose from {', '.join(known)}.")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return [Metric(name=f"{name}, s", value=value) for part in parts for name, value in known[part]()]


def _seconds(action: Callable[..., object], *arguments: object, **options: object) -> float:
    start = perf_counter()
    action(*arguments, **options)
    return perf_counter() - start


def starting() -> Timings:
    environment = os.environ | {"NUMBA_CACHE_DIR": os.path.abspath("compiled")}
    for cache in ("empty", "filled"):
        printed = subprocess.check_output([sys.executable, "-c", _FIRST_BATCH], env=environment)
        yield f"first batch, {cache} compile cache", float(printed)


def opening() -> Timings:
    for count in (5_000, 50_000):
        folder = synthetic.folder(Path(f"many-{count}"), count, 8, 8, linked=True).absolute()
        files = lb.open_dataset(folder)
        images, labels = synthetic.arrays(count, 28, 28)
        np.savez("a.npz", x_train=images, y_train=labels)
        packed = lb.pack(zip(images[:, :2, :2], labels, strict=True), f"{count}.lbp", progress=False)
        sources = {"folder": folder, "CSV": synthetic.table(Path("a.csv"), files), ".npz": "a.npz", "packed": packed}
        yield f"ImageFolder, {count:,} samples", _seconds(ImageFolder, folder)
        for name, source in sources.items():
            yield f"open_dataset, {name}, {count:,} samples", _seconds(lb.open_dataset, source)


def packing() -> Timings:
    """What the `breadth` and `photos` studies do not pack."""
    pack = partial(lb.pack, destination="packed.lbp", overwrite=True, progress=False)
    pack(synthetic.folder(Path("compiling"), 1, 37, 53))
    huge = synthetic.folder(Path("huge"), 4, 3001, 4001)
    yield "pack, 4 JPEGs of 4001 x 3001 to 500", _seconds(pack, huge, max_side=500)
    yield "pack, a tar of 3,000 JPEGs of 53 x 37", _seconds(pack, synthetic.shard(Path("a.tar"), 3000, 37, 53))
    yield "pack, 10,000 gray arrays of 28 x 28", _seconds(pack, lb.ArrayDataset(*synthetic.arrays(10_000, 28, 28)))


def diagnosing() -> Timings:
    photos = synthetic.folder(Path("to-diagnose"), 300, 333, 517)
    for name, dataset, batch_size in [
        ("30 samples", synthetic.array_dataset(30), 7),
        ("500,000 samples, batch 1", synthetic.array_dataset(500_000, 9, 9, 1), 1),
        ("50,000 samples, batch 3,000", synthetic.array_dataset(50_000), 3000),
        ("300 photos", lb.open_dataset(photos, transform=synthetic.recipe(177, photos=True)), 25),
    ]:
        stock = DataLoader(dataset, batch_size, shuffle=True)
        ours = lb.TensorizedLoader(dataset, batch_size, shuffle=True)
        given = f"given {DOCTOR_SECONDS} s, {name}"
        yield f"diagnose {given}", _seconds(lb.diagnose, stock, lambda batch: batch[0].sum(), seconds=DOCTOR_SECONDS)
        yield f"compare {given}", _seconds(lb.compare, stock, ours, seconds=DOCTOR_SECONDS)
    trainer = Engine(lambda _, batch: None)
    plain = _seconds(trainer.run, range(100_000))
    lb.TimeProfiler().attach(trainer)
    yield "TimeProfiler, added to 100,000 steps", _seconds(trainer.run, range(100_000)) - plain


def commands() -> Timings:
    run = partial(subprocess.run, check=True, capture_output=True)
    synthetic.folder(Path("200-photos"), 200, 333, 517)
    for program in ("import loaderbench", "import torchvision", "from loaderbench import TensorizedLoader"):
        yield program, _seconds(run, [sys.executable, "-c", program])
    for command in ("--help", "pack 200-photos photos.lbp"):
        yield f"loaderbench {command}", _seconds(run, [sys.executable, "-m", "loaderbench", *command.split()])
