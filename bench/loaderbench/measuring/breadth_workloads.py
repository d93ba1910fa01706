"""The `breadth` study: generated inputs of the sizes and kinds that nothing was tuned to."""

import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from loaderbench.contenders.contender import Job, Storage
from loaderbench.data.opening import open_dataset
from loaderbench.measuring import synthetic
from loaderbench.measuring.alone import Effort
from loaderbench.measuring.workload import Workload

# The count, height, width and channels, and the batch sizes.
ARRAYS = {
    "53 x 37": ((5000, 37, 53, 3), (1, 7, 100, 3000)),
    "53 x 37, 50,000 samples": ((50_000, 37, 53, 3), (100,)),
    "53 x 37, 30 samples": ((30, 37, 53, 3), (100,)),
    "gray, 28 x 28": ((5000, 28, 28, 1), (1, 100)),
    "RGBA, 53 x 37": ((5000, 37, 53, 4), (100,)),
    "517 x 333": ((100, 333, 517, 3), (7,)),
}
# The count, height and width, how the files are saved, the side of the crop, and the batch sizes.
FILES: dict[str, tuple[tuple[int, int, int], dict[str, Any], int, tuple[int, ...]]] = {
    "JPEG, 517 x 333": ((600, 333, 517), {}, 177, (1, 25)),
    "gray JPEG, 517 x 333": ((600, 333, 517), {"mode": "L"}, 177, (25,)),
    "progressive JPEG, 517 x 333": ((300, 333, 517), {"progressive": True}, 177, (25,)),
    "PNG, 517 x 333": ((100, 333, 517), {"format": "PNG", "compress_level": 1}, 177, (10,)),
    "JPEG, 53 x 37": ((5000, 37, 53), {}, 32, (100,)),
    "PNG, 53 x 37": ((5000, 37, 53), {"format": "PNG"}, 32, (100,)),
    "JPEG, 4001 x 3001": ((8, 3001, 4001), {}, 177, (1,)),
}
STORAGES = {"folder": Storage("folder"), "packed": Storage("jpeg")}


def breadth_workloads(seed: int, window: float) -> list[Workload]:
    """A packed row also times packing."""
    scratch = tempfile.TemporaryDirectory()

    @cache
    def folder(kind: str) -> Path:
        size, options, _, _ = FILES[kind]
        return synthetic.folder(Path(scratch.name, kind), *size, linked=True, **options)

    def array_job(shape: tuple[int, ...], batch_size: int) -> Job:
        return Job(synthetic.array_dataset(*shape), batch_size, shuffle=True, seed=seed)

    def file_job(kind: str, side: int, storage: Storage, batch_size: int) -> Job:
        dataset = open_dataset(folder(kind), transform=synthetic.recipe(side, photos=True))
        job = Job(dataset, batch_size, shuffle=True, seed=seed)
        return replace(job, storage=storage, content=f"{kind} {FILES[kind]}")

    effort = Effort(window * 5, windows=2, epochs=0, memory=0, first_batch=False)
    arrays = [
        Workload(f"array, {kind}, batch {batch_size}", partial(array_job, shape, batch_size), effort)
        for kind, (shape, batch_sizes) in ARRAYS.items()
        for batch_size in batch_sizes
    ]
    files = [
        Workload(f"{stored}, {kind}, batch {size}", partial(file_job, kind, side, storage, size), effort, repack=True)
        for kind, (_, _, side, batch_sizes) in FILES.items()
        for stored, storage in STORAGES.items()
        for size in batch_sizes
    ]
    return arrays + files
