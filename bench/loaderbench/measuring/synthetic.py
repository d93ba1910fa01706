"""Generated data of the sizes and kinds that nothing was tuned to."""

import io
import os
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torchvision import transforms

from loaderbench.data.arrays import ArrayDataset

CLASSES = 10
_DISTINCT = 8


def arrays(count: int, *shape: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(count)
    return random.integers(0, 256, (count, *shape), np.uint8), random.integers(0, CLASSES, count)


def image_file(height: int, width: int, seed: int = 0, mode: str = "RGB", **options: Any) -> bytes:
    """Smooth colour under a fine grain, which compresses about as a photo does."""
    random = np.random.default_rng(seed)
    coarse, fine = (
        Image.fromarray(random.integers(0, 256, (height // step + 1, width // step + 1, 3), np.uint8))
        for step in (32, 2)
    )
    image = Image.blend(coarse.resize((width, height)), fine.resize((width, height)), 0.15)
    image.convert(mode).save(buffer := io.BytesIO(), options.pop("format", "JPEG"), quality=90, **options)
    return buffer.getvalue()


def folder(root: Path, count: int, height: int, width: int, linked: bool = False, **options: Any) -> Path:
    """Class folders that repeat a few images. Files that are `linked` share their bytes, and so are never cold."""
    files = [image_file(height, width, seed, **options) for seed in range(min(count, _DISTINCT))]
    suffix = options.get("format", "jpg").lower()
    paths = [f"{root}/{number % CLASSES}/{number}.{suffix}" for number in range(count)]
    for label in range(min(count, CLASSES)):
        (root / str(label)).mkdir(parents=True)
    for number, path in enumerate(paths):
        if linked and number >= _DISTINCT:
            os.link(paths[number % _DISTINCT], path)
        else:
            Path(path).write_bytes(files[number % _DISTINCT])
    return root


def shard(path: Path, count: int, height: int, width: int) -> Path:
    image = image_file(height, width)
    with tarfile.open(path, "w") as archive:
        for number in range(count):
            for name, data in [(f"{number}.jpg", image), (f"{number}.cls", b"%d" % (number % CLASSES))]:
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return path


def recipe(size: int | tuple[int, int], channels: int = 3, photos: bool = False) -> transforms.Compose:
    """CIFAR's usual transform, or ImageNet's for `photos`."""
    crop = transforms.RandomResizedCrop(size) if photos else transforms.RandomCrop(size, padding=4)
    normalize = transforms.Normalize([0.5] * channels, [0.25] * channels)
    return transforms.Compose([crop, transforms.RandomHorizontalFlip(), transforms.ToTensor(), normalize])


def array_dataset(count: int, height: int = 37, width: int = 53, channels: int = 3) -> ArrayDataset:
    shape = (height, width) if channels == 1 else (height, width, channels)
    return ArrayDataset(*arrays(count, *shape), transform=recipe((height, width), channels))
