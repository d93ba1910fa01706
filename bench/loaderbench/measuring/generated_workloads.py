"""The studies on generated data: `breadth` and `fallback`."""

import io
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset
from torchvision import transforms
from torchvision.transforms import v2

from loaderbench.contenders.contender import Job, Storage
from loaderbench.data.opening import open_dataset
from loaderbench.measuring import synthetic
from loaderbench.measuring.alone import Effort
from loaderbench.measuring.array_workloads import memory_mapped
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
PHOTOS = "JPEG, 517 x 333"
STORAGES = {"folder": Storage("folder"), "packed": Storage("jpeg")}
SAMPLES = 50_000


def breadth_workloads(seed: int, window: float) -> list[Workload]:
    """Sizes and kinds of input that nothing was tuned to. A warm or cold row is one epoch, cached or from disk."""
    scratch = tempfile.TemporaryDirectory()

    @cache
    def folder(kind: str) -> Path:
        size, options, _, _ = FILES[kind]
        return synthetic.folder(Path(scratch.name, kind), *size, linked=True, **options)

    def array_job(shape: tuple[int, ...], batch_size: int) -> Job:
        return Job(synthetic.array_dataset(*shape), batch_size, shuffle=True, seed=seed)

    def file_job(kind: str, storage: Storage, batch_size: int) -> Job:
        dataset = open_dataset(folder(kind), transform=synthetic.recipe(FILES[kind][2], photos=True))
        return Job(dataset, batch_size, shuffle=True, seed=seed, storage=storage, content=f"{kind} {FILES[kind]}")

    effort = Effort(window * 5, windows=2, epochs=0, memory=0, first_batch=False)
    arrays = [
        Workload(f"array, {kind}, batch {batch_size}", partial(array_job, shape, batch_size), effort)
        for kind, (shape, batch_sizes) in ARRAYS.items()
        for batch_size in batch_sizes
    ]
    files = [
        Workload(f"{stored}, {kind}, batch {size}", partial(file_job, kind, storage, size), effort, repack=True)
        for kind, (*_, batch_sizes) in FILES.items()
        for stored, storage in STORAGES.items()
        for size in batch_sizes
    ]
    # With a quality, each loader reads a copy of its own, in which no two files share their pages.
    caches: dict[str, Callable[[], Job]] = {
        "memory-mapped array, 53 x 37, batch 100": lambda: memory_mapped(array_job((20_000, 37, 53, 3), 100)),
        f"folder, {PHOTOS}, batch 25": partial(file_job, PHOTOS, Storage("folder", quality=90), 25),
        f"packed, {PHOTOS}, batch 25": partial(file_job, PHOTOS, Storage("jpeg", quality=90), 25),
    }
    epochs = {"warm": replace(effort, epochs=1, least=0), "cold": replace(effort, cold=True)}
    cached = [Workload(f"{state} {name}", job, epochs[state]) for name, job in caches.items() for state in epochs]
    return arrays + files + cached


class OwnDataset(Dataset[tuple[Tensor, int]]):
    """The class that most scripts write: it opens an image and calls a transform."""

    def __init__(self, images: Sequence[Any] | np.ndarray, transform: Callable[[Image.Image], Tensor]) -> None:
        self.images = images
        self.transform = transform

    def __len__(self) -> int:
        return SAMPLES

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        stored = self.images[index % len(self.images)]
        if isinstance(stored, bytes):
            image = Image.open(io.BytesIO(stored)).convert("RGB")
        else:
            image = Image.fromarray(stored) if isinstance(stored, np.ndarray) else stored
        return self.transform(image), index % synthetic.CLASSES


def fallback_workloads(seed: int, window: float) -> list[Workload]:
    """Pipelines that call the user's code for each sample. In those with NumPy, nothing is left to fuse."""

    def own_arrays(transform: Callable[[Image.Image], Tensor], batch_size: int = 128) -> Job:
        images, _ = synthetic.arrays(SAMPLES, 32, 32, 3)
        return Job(OwnDataset(images, transform), batch_size, shuffle=True, seed=seed)

    def many_sizes() -> Job:
        images, _ = synthetic.arrays(1000, 32, 32, 3)
        crops = [image[: 12 + at % 20, : 12 + at // 20 % 20].copy() for at, image in enumerate(images)]
        return Job(OwnDataset(crops, synthetic.recipe(32, photos=True)), 128, shuffle=True, seed=seed)

    def patches() -> Job:
        transform = v2.Compose(
            [v2.ToImage(), v2.RandomCrop(64), v2.RandomHorizontalFlip(), v2.Normalize([0.5], [0.25])]
        )
        images = [torch.from_numpy(image) / 255 for image in synthetic.arrays(4, 3, 1024, 1024)[0]]
        return Job(OwnDataset(images, transform), 64, shuffle=True, seed=seed)

    def own_photos(transform: Callable[[Image.Image], Tensor]) -> Job:
        files = [synthetic.image_file(375, 500, number) for number in range(8)]
        return Job(OwnDataset(files, transform), 16, shuffle=True, seed=seed)

    def with_lambda(at: int) -> Job:
        dataset = synthetic.array_dataset(SAMPLES, 32, 32)
        steps = synthetic.recipe(32).transforms
        dataset.transform = transforms.Compose([*steps[:at], transforms.Lambda(_unchanged), *steps[at:]])
        return Job(dataset, 128, shuffle=True, seed=seed)

    effort = Effort(window * 12, windows=4, epochs=0, memory=0, first_batch=False)
    return [
        Workload("own class, arrays of 32 px", partial(own_arrays, synthetic.recipe(32)), effort),
        Workload("own class, JPEG to 224 px", partial(own_photos, synthetic.recipe(224, photos=True)), effort),
        Workload("own NumPy, arrays of 32 px", partial(own_arrays, partial(_augment_in_numpy, 28)), effort),
        Workload("own NumPy, JPEG to 224 px", partial(own_photos, partial(_augment_in_numpy, 224)), effort),
        Workload("own class, arrays of many sizes", many_sizes, effort),
        Workload("own class, 32 px, batch 1", partial(own_arrays, synthetic.recipe(32), 1), effort),
        Workload("own class, patches of 1,024 px tensors", patches, effort),
        Workload("built for each sample, 32 px", partial(own_arrays, _rotate_by_a_new_transform), effort),
        Workload("read after one step, 32 px", partial(own_arrays, partial(_flattened, transforms.ToTensor())), effort),
        Workload("a Lambda first, 32 px", partial(with_lambda, 0), effort),
        Workload("a Lambda before Normalize, 32 px", partial(with_lambda, 3), effort),
    ]


def _augment_in_numpy(side: int, image: Image.Image) -> Tensor:
    pixels = np.asarray(image)
    top, left = (np.random.randint(length - side + 1) for length in pixels.shape[:2])
    crop = pixels[top : top + side, left : left + side]
    if np.random.rand() < 0.5:
        crop = crop[:, ::-1]
    return torch.from_numpy((crop.transpose(2, 0, 1).astype(np.float32) - 127.5) / 64)


def _rotate_by_a_new_transform(image: Image.Image) -> Tensor:
    angle = np.random.uniform(-15, 15)
    return transforms.Compose([transforms.RandomRotation((angle, angle)), transforms.ToTensor()])(image)


def _flattened(transform: Callable[[Image.Image], Tensor], image: Image.Image) -> Tensor:
    return transform(image).view(-1)


def _unchanged(image: object) -> object:
    return image
