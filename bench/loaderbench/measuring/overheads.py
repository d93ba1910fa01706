"""The seconds that everything but loading takes: opening, packing, diagnosing and the commands."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from math import ceil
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


def measure_overheads(parts: list[str], scale: float = 1) -> list[Metric]:
    """One timing of each thing that the named parts do, on `scale` times the usual amount of data."""
    known = {part.__name__: part for part in (opening, packing, diagnosing, commands)}
    if unknown := set(parts) - set(known):
        raise ValueError(f"parts has {', '.join(sorted(unknown))}. Choose from {', '.join(known)}.")
    if not 0 < scale <= 10:
        raise ValueError(f"scale is {scale}. Give a number above 0, up to 10.")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        timings = [timing for part in parts for timing in known[part](scale)]
    return [Metric(name=f"{name}, s", value=seconds, timed=True) for name, seconds in timings]


def _seconds(action: Callable[..., object], *arguments: object, **options: object) -> float:
    start = perf_counter()
    action(*arguments, **options)
    return perf_counter() - start


def opening(scale: float) -> Timings:
    for count in (ceil(5_000 * scale), 10 * ceil(5_000 * scale)):
        folder = synthetic.folder(Path(f"many-{count}"), count, 8, 8, linked=True).absolute()
        lines = (f"{file},class {file.parent.name}\n" for file in folder.glob("*/*"))
        Path("a.csv").write_text("path,label\n" + "".join(lines), encoding="utf-8")
        images, labels = synthetic.arrays(count, 28, 28)
        np.savez("a.npz", x_train=images, y_train=labels)
        packed = lb.pack(zip(images[:, :2, :2], labels, strict=True), f"{count}.lbp", progress=False)
        sources = {"folder": folder, "CSV": "a.csv", ".npz": "a.npz", "packed": packed}
        yield f"ImageFolder, {count:,} samples", _seconds(ImageFolder, folder)
        for name, source in sources.items():
            yield f"open_dataset, {name}, {count:,} samples", _seconds(lb.open_dataset, source)


def packing(scale: float) -> Timings:
    """What the `breadth` and `photos` studies do not pack."""
    pack = partial(lb.pack, destination="packed.lbp", overwrite=True, progress=False)
    pack(synthetic.folder(Path("compiling"), 1, 37, 53))
    huge, small, gray = (ceil(count * scale) for count in (4, 3000, 10_000))
    photos = synthetic.folder(Path("huge"), huge, 3001, 4001)
    yield f"pack, {huge} JPEGs of 4001 x 3001 to 500", _seconds(pack, photos, max_side=500)
    yield f"pack, a tar of {small:,} JPEGs of 53 x 37", _seconds(pack, synthetic.shard(Path("a.tar"), small, 37, 53))
    yield f"pack, {gray:,} gray arrays of 28 x 28", _seconds(pack, lb.ArrayDataset(*synthetic.arrays(gray, 28, 28)))


def diagnosing(scale: float) -> Timings:
    photos = synthetic.folder(Path("to-diagnose"), ceil(300 * scale), 333, 517)
    seconds = 2 * scale
    for kind, dataset, batch_size in [
        ("arrays", synthetic.array_dataset(30), 7),
        ("tiny arrays", synthetic.array_dataset(ceil(500_000 * scale), 9, 9, 1), 1),
        ("arrays", synthetic.array_dataset(ceil(50_000 * scale)), 3000),
        ("photos", lb.open_dataset(photos, transform=synthetic.recipe(177, photos=True)), 25),
    ]:
        stock = DataLoader(dataset, batch_size, shuffle=True)
        ours = lb.TensorizedLoader(dataset, batch_size, shuffle=True)
        given = f"given {seconds:g} s, {len(dataset):,} {kind}, batch {batch_size:,}"
        yield f"diagnose {given}", _seconds(lb.diagnose, stock, lambda batch: batch[0].sum(), seconds=seconds)
        yield f"compare {given}", _seconds(lb.compare, stock, ours, seconds=seconds)
    steps = range(ceil(100_000 * scale))
    trainer = Engine(lambda _, batch: None)
    plain = _seconds(trainer.run, steps)
    lb.TimeProfiler().attach(trainer)
    yield f"TimeProfiler, added to {len(steps):,} steps", _seconds(trainer.run, steps) - plain


def commands(scale: float) -> Timings:
    run = partial(subprocess.run, check=True, capture_output=True)
    count = ceil(200 * scale)
    photos = synthetic.folder(Path(f"{count}-photos"), count, 333, 517)
    for program in ("import loaderbench", "import torchvision", "from loaderbench import TensorizedLoader"):
        yield program, _seconds(run, [sys.executable, "-c", program])
    for command in ("--help", f"pack {photos} photos.lbp"):
        yield f"loaderbench {command}", _seconds(run, [sys.executable, "-m", "loaderbench", *command.split()])
