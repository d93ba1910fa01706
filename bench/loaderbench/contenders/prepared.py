"""Prepared files, cached by content and written atomically."""

import copy
import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from filelock import FileLock
from PIL import Image
from torchvision.datasets import ImageFolder

from loaderbench.contenders.contender import Job, Preparation, UnsupportedError
from loaderbench.data.fingerprint import digest_of
from loaderbench.data.photos import PhotoDataset
from loaderbench.diagnosis.user_code import is_users_module
from loaderbench.results.storage import write_text
from loaderbench.system.atomic_files import atomic_path
from loaderbench.system.cache_folder import cache_dir
from loaderbench.system.disturbance import Watch


def prepared(job: Job, name: str, settings: object, write: Callable[[Path], object]) -> Preparation:
    """The file or folder that `write(path)` makes from the job's samples, made once for each content and settings.

    `settings` is whatever else decides the bytes, the writer's version included; its `repr` goes into the key.
    Of the processes that ask at the same time, such as the ranks on a machine, one writes and the others wait.
    """
    key = digest_of([job.content or content_digest(job.dataset), settings])
    path = cache_dir() / "prepared" / f"{key}-{name}"
    with FileLock(cache_dir() / "locks" / f"{path.name}.lock"):
        return _found_or_written(path, write)


def _found_or_written(path: Path, write: Callable[[Path], object]) -> Preparation:
    receipt = path.with_name(f"{path.name}.json")
    if path.exists() and receipt.exists():
        facts = json.loads(receipt.read_text())
        if facts["size"] == sum(file.stat().st_size for file in files_of(path)):
            return Preparation(path, facts["seconds"], facts["size"], True, facts.get("disturbance", ""))
    discard(path)
    watch = Watch()
    with atomic_path(path) as temporary, watch.once():  # it may take hours, so it is never repeated
        start = time.perf_counter()
        write(temporary)
        seconds = time.perf_counter() - start
    size = sum(file.stat().st_size for file in files_of(path))
    write_text(json.dumps({"seconds": seconds, "size": size, "disturbance": watch.disturbance}), receipt)
    return Preparation(path, seconds, size, disturbance=watch.disturbance)


def files_of(path: Path) -> list[Path]:
    """The file itself, or every file under a folder."""
    return [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]


def discard(path: Path) -> None:
    """Take a prepared file or folder out of the cache."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def holds_photos(dataset: Any) -> bool:
    """Whether the samples are encoded images of any size, to which `Storage` applies."""
    return isinstance(dataset, PhotoDataset | ImageFolder)


def untransformed(dataset: Any) -> Any:
    """The same dataset giving PIL images, so that no random transform is frozen into a file."""
    if not hasattr(dataset, "transform"):
        raise UnsupportedError(f"{type(dataset).__name__} has no .transform from which to derive a pipeline.")
    plain = copy.copy(dataset)
    plain.transform = None
    if is_users_module(type(plain).__getitem__.__module__):
        fix = f"Have {type(plain).__name__} give its PIL image when .transform is None."
        try:
            image = plain[0][0]
        except Exception as error:
            raise UnsupportedError(f"The images cannot be read without their transform ({error}). {fix}") from error
        if not isinstance(image, Image.Image | np.ndarray):
            raise UnsupportedError(f"Without its transform, an image is a {type(image).__name__}. {fix}")
    return plain


def content_digest(dataset: Any) -> str:
    """A digest of every image and label, before the transform."""
    plain, digest = untransformed(dataset), xxhash.xxh3_128()
    stored = hasattr(plain, "data") and hasattr(plain, "targets") and getattr(plain, "target_transform", None) is None
    if stored and not is_users_module(type(plain).__getitem__.__module__):
        samples: Any = [(plain.data, plain.targets)]
    else:
        samples = (plain[index] for index in range(len(plain)))
    for sample in samples:
        for value in sample:
            array = np.ascontiguousarray(value)
            digest.update(f"{array.shape}{array.dtype}".encode())
            digest.update(array.data)
    return digest.hexdigest()
