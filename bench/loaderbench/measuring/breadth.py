"""Every feature, through each interface, on small and large inputs that nothing was tuned to.

Run as `python -m loaderbench.measuring.breadth [PATH] [--only SECTION ...]`, which also writes the tables to PATH.
It looks for gaps of several times, so each figure is one short timing.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import nbformat
import numpy as np
import torch
from ignite.engine import Engine
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

import loaderbench as lb
from loaderbench.machine import cores
from loaderbench.measuring import odd_inputs
from loaderbench.measuring.alone import evict
from loaderbench.measuring.timing import drain, endless
from loaderbench.results.tables.document import EMPTY, Block, Heading, table_of, to_markdown

Rows = Iterator[dict[str, str]]
WINDOW = 0.25
DOCTOR_SECONDS = 2
JOB = "from loaderbench.measuring.breadth import array_loader\nloader = lambda: array_loader(5000)"
NOTEBOOK = """\
from loaderbench.measuring.breadth import array_loader, speed
from loaderbench.results.record import Case
from loaderbench.results.recording import save_record
case = Case(images=1000, epoch_seconds=[1000 / speed(array_loader(5000))])
save_record(record_path, "breadth", {"loader": loader}, cases=[case])
print(case.images / case.epoch_seconds[0], file=open("speed.txt", "w"), flush=True)
"""


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def speed(loader: Any) -> float:
    """Images a second over a short window, after the kernels have compiled and every buffer has been touched."""
    with contextlib.closing(endless(loader)) as batches:
        drain(batches, 4 + 2 * cores() if isinstance(loader, lb.TensorizedLoader) else 1)
        start, images = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < WINDOW:
            images += drain(batches, cores())
    return images / elapsed


def recipe(side: int | tuple[int, int], channels: int = 3, photos: bool = False) -> transforms.Compose:
    crop = transforms.RandomResizedCrop(side) if photos else transforms.RandomCrop(side, padding=4)
    normalize = transforms.Normalize([0.5] * channels, [0.25] * channels)
    return transforms.Compose([crop, transforms.RandomHorizontalFlip(), transforms.ToTensor(), normalize])


def array_set(count: int, height: int = 37, width: int = 53, channels: int = 3) -> Any:
    shape = (height, width) if channels == 1 else (height, width, channels)
    return lb.ArrayDataset(*odd_inputs.arrays(count, *shape), transform=recipe((height, width), channels))


def array_loader(count: int) -> Any:
    return lb.TensorizedLoader(array_set(count), 100, shuffle=True)


def opening() -> Rows:
    def sources(count: int) -> Iterator[tuple[str, Any, Callable[[], object] | None]]:
        folder = odd_inputs.folder(Path(f"many-{count}"), count, 8, 8, linked=True).absolute()
        files = lb.open_dataset(folder)
        images, labels = odd_inputs.arrays(count, 28, 28)
        np.savez("a.npz", x_train=images, y_train=labels)
        np.savez("float.npz", x_train=images / np.float32(255), y_train=labels)
        pairs = zip(images[:, :2, :2], labels, strict=True)
        yield "folder", folder, lambda: ImageFolder(folder)
        yield "CSV", odd_inputs.table(Path("a.csv"), files), None
        yield "paths and labels", (files.paths, files.targets), None
        yield ".npz, uint8", "a.npz", lambda: np.load("a.npz")["x_train"]
        yield ".npz, float32", "float.npz", lambda: np.load("float.npz")["x_train"]
        yield "packed file", lb.pack(pairs, "a.lbp", overwrite=True, progress=False), None

    rows: dict[str, dict[str, str]] = {}
    for count in (5_000, 50_000):
        for name, source, plain in sources(count):
            row = rows.setdefault(name, {"open_dataset": name})
            row[f"{count:,} samples, ms"] = f"{1e3 * seconds(partial(lb.open_dataset, source)):,.1f}"
            row[f"{count:,} by ImageFolder or NumPy, ms"] = f"{1e3 * seconds(plain):,.1f}" if plain else EMPTY
    yield from rows.values()


def packing() -> Rows:
    images, labels = odd_inputs.arrays(10_000, 28, 28)
    photos = odd_inputs.folder(Path("to-pack"), 200, 333, 517)
    cases: list[tuple[str, Any, dict[str, Any]]] = [
        ("JPEG, 517 x 333", photos, {}),
        ("JPEG, 517 x 333", photos, {"quality": 90}),
        ("JPEG, 517 x 333", photos, {"max_side": 255}),
        ("JPEG, 517 x 333", photos, {"raw": True}),
        ("JPEG, 4001 x 3001", odd_inputs.folder(Path("huge"), 4, 3001, 4001), {"max_side": 500}),
        ("JPEG, 53 x 37", odd_inputs.folder(Path("tiny"), 3000, 37, 53, linked=True), {}),
        ("JPEG, 53 x 37", Path("tiny"), {"quality": 90}),
        ("tar shard, 53 x 37", odd_inputs.shard(Path("a.tar"), 3000, 37, 53), {}),
        ("gray array, 28 x 28", lb.ArrayDataset(images, labels), {}),
    ]
    pack = partial(lb.pack, destination="packed.lbp", overwrite=True, progress=False)
    pack(odd_inputs.folder(Path("compiling"), 1, 37, 53))
    for name, source, options in cases:
        taken = seconds(partial(pack, source, **options))
        count = len(lb.open_dataset("packed.lbp"))
        words = ", ".join(f"{option}={value}" for option, value in options.items()) or "none"
        yield {"pack": name, "Options": words, "Images": f"{count:,}", "Images/s": f"{count / taken:,.0f}"}


def loading() -> Rows:
    def row(name: str, dataset: Any, batch_size: int) -> dict[str, str]:
        ours = speed(lb.TensorizedLoader(dataset, batch_size, shuffle=True))
        stock = speed(DataLoader(dataset, batch_size, shuffle=True))
        figures = {"stock, no workers": f"{stock:,.0f}", "tensorized": f"{ours:,.0f}", "Ratio": f"{ours / stock:.1f}x"}
        return {"Images/s": name, "Batch": str(batch_size), **figures}

    for name, dataset, batch_sizes in [
        ("array, 53 x 37", array_set(5000), (1, 7, 100, 3000)),
        ("array, 53 x 37, 10 times as many", array_set(50_000), (100,)),
        ("array, 53 x 37, 30 samples", array_set(30), (100,)),
        ("array, gray, 28 x 28", array_set(5000, 28, 28, 1), (1, 100)),
        ("array, RGBA, 53 x 37", array_set(5000, channels=4), (100,)),
        ("array, 517 x 333", array_set(100, 333, 517), (7,)),
    ]:
        yield from (row(name, dataset, batch_size) for batch_size in batch_sizes)
    kinds: list[tuple[str, tuple[int, int, int], dict[str, Any], int, tuple[int, ...]]] = [
        ("JPEG, 517 x 333", (200, 333, 517), {}, 177, (1, 25)),
        ("gray JPEG, 517 x 333", (200, 333, 517), {"mode": "L"}, 177, (25,)),
        ("progressive JPEG, 517 x 333", (100, 333, 517), {"progressive": True}, 177, (25,)),
        ("PNG, 517 x 333", (50, 333, 517), {"format": "PNG", "compress_level": 1}, 177, (10,)),
        ("JPEG, 53 x 37", (2000, 37, 53), {}, 32, (100,)),
        ("PNG, 53 x 37", (2000, 37, 53), {"format": "PNG"}, 32, (100,)),
        ("JPEG, 4001 x 3001", (4, 3001, 4001), {}, 177, (1,)),
    ]
    for number, (name, size, options, side, batch_sizes) in enumerate(kinds):
        folder = odd_inputs.folder(Path(f"photos-{number}"), *size, linked=True, **options)
        packed = lb.pack(folder, f"{folder}.lbp", progress=False).path
        for stored, source in [("folder", folder), ("packed", packed)]:
            dataset = lb.open_dataset(source, transform=recipe(side, photos=True))
            yield from (row(f"{stored}, {name}", dataset, batch_size) for batch_size in batch_sizes)


def cold() -> Rows:
    def mapped() -> Any:
        return lb.ArrayDataset(np.load("a.npy", mmap_mode="r"), labels, transform=recipe((37, 53)))

    if not hasattr(os, "posix_fadvise"):
        return
    images, labels = odd_inputs.arrays(20_000, 37, 53, 3)
    np.save("a.npy", images)
    folder = odd_inputs.folder(Path("cold"), 600, 333, 517)
    photos = partial(lb.open_dataset, transform=recipe(177, photos=True))
    sources: list[tuple[str, Path, Callable[[], Any]]] = [
        ("memory-mapped array, 53 x 37", Path("a.npy"), mapped),
        ("folder, JPEG, 517 x 333", folder, partial(photos, folder)),
        ("packed, JPEG, 517 x 333", lb.pack(folder, "cold.lbp", progress=False).path, partial(photos, "cold.lbp")),
    ]
    for name, path, reopen in sources:
        row, count = {"One epoch, images/s": name}, drain(lb.TensorizedLoader(reopen(), 50))
        for cache in ("warm", "cold"):
            if cache == "cold":
                evict(path)
            row[cache] = f"{count / seconds(partial(drain, lb.TensorizedLoader(reopen(), 50, shuffle=True))):,.0f}"
        yield row


def diagnosing() -> Rows:
    def step(batch: Any) -> None:
        torch.relu(batch[0]).sum()

    def profiled(loader: Any, attach: bool) -> None:
        trainer = Engine(lambda _, batch: None)
        if attach:
            lb.TimeProfiler().attach(trainer)
        trainer.run(loader)

    photos = odd_inputs.folder(Path("to-diagnose"), 300, 333, 517)
    for name, dataset, batch_size in [
        ("30 samples", array_set(30), 7),
        ("500,000 gray samples, batch 1", array_set(500_000, 9, 9, 1), 1),
        ("50,000 samples, batch 3,000", array_set(50_000), 3000),
        ("300 photos", lb.open_dataset(photos, transform=recipe(177, photos=True)), 25),
    ]:
        stock, ours = (kind(dataset, batch_size, shuffle=True) for kind in (DataLoader, lb.TensorizedLoader))
        batches = [next(iter(ours))] * 10_000
        calls: dict[str, Callable[[], object]] = {
            "diagnose stock, s": partial(lb.diagnose, stock, step, seconds=DOCTOR_SECONDS),
            "diagnose tensorized, s": partial(lb.diagnose, ours, step, seconds=DOCTOR_SECONDS),
            "compare, s": partial(lb.compare, stock, ours, seconds=DOCTOR_SECONDS),
        }
        row = {f"Given {DOCTOR_SECONDS} s": name} | {title: f"{seconds(call):.1f}" for title, call in calls.items()}
        added = seconds(partial(profiled, batches, True)) - seconds(partial(profiled, batches, False))
        yield row | {"TimeProfiler, µs a step": f"{1e6 * added / len(batches):.1f}"}


def commands() -> Rows:
    def timed(name: str, *arguments: str) -> dict[str, str]:
        run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        return {"A new process": name, "Seconds": f"{seconds(run):.2f}"}

    odd_inputs.folder(Path("photos"), 200, 333, 517)
    Path("job.py").write_text(JOB)
    parameters = nbformat.v4.new_code_cell("loader = 'tensorized'\nseed = 0\nrecord_path = None")
    parameters.metadata["tags"] = ["parameters"]
    nbformat.write(nbformat.v4.new_notebook(cells=[parameters, nbformat.v4.new_code_cell(NOTEBOOK)]), "a.ipynb")
    Path("a.yaml").write_text("notebook: a.ipynb\nloaders: [tensorized]")
    for program in ("import loaderbench", "import torchvision", "from loaderbench import TensorizedLoader"):
        yield timed(program, "-c", program)
    for command, remark in [
        ("--help", ""),
        ("pack photos photos.lbp", "200 photos"),
        (f"doctor job.py:loader --seconds {DOCTOR_SECONDS}", ""),
        ("run a.yaml", "one notebook that loads for a moment"),
        ("run a.yaml", "already finished"),
        ("report runs/a", ""),
        ("check runs/a --baseline runs/a", ""),
    ]:
        yield timed(f"loaderbench {command}" + f" ({remark})" * bool(remark), "-m", "loaderbench", *command.split())


def notebook() -> Rows:
    """After `commands`, whose notebook wrote its speed."""
    if Path("speed.txt").exists():
        speeds = {"script": speed(array_loader(5000)), "notebook": float(Path("speed.txt").read_text())}
        yield {"Images/s": "array, 53 x 37, batch 100"} | {name: f"{value:,.0f}" for name, value in speeds.items()}


SECTIONS = {section.__name__: section for section in (opening, packing, loading, cold, diagnosing, commands, notebook)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    arguments = parser.parse_args()
    blocks: list[Block] = [
        Heading("Untuned inputs", 1),
        f"Written by python -m loaderbench.measuring.breadth, on {cores()} cores, from generated images. Each figure "
        "is one short timing, so only a gap of several times means something. Arrays are padded, cropped, flipped and "
        "normalised. Photos get a random resized crop to 177 pixels, or the smallest to 32. The stock loader runs in "
        "one process here: the suites tune its workers.",
    ]
    # Not in the system's temporary folder, which may be in memory and never cold.
    with tempfile.TemporaryDirectory(prefix=".breadth-", dir=Path.cwd()) as folder, contextlib.chdir(folder):
        for name in arguments.only:
            if rows := list(SECTIONS[name]()):
                blocks += [Heading(name.capitalize()), table_of(rows)]
                print(to_markdown(blocks[-2:]), flush=True)
    if arguments.path:
        arguments.path.write_text(to_markdown(blocks), encoding="utf-8")


if __name__ == "__main__":
    main()
