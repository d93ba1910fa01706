"""Keras-style .npz files: x_train, y_train, x_test and y_test."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from loaderbench.data.arrays import ArrayDataset
from loaderbench.data.fingerprint import digest_of
from loaderbench.data.labels import listed, number_labels
from loaderbench.data.sharing import shared_array
from loaderbench.data.splits import choose_split, split_named
from loaderbench.system.process_group import on_many_ranks

_ROLES = {"x": 0, "images": 0, "data": 0, "y": 1, "labels": 1, "targets": 1}
_CLASS_KEYS = ("classes", "class_names", "label_names")


def npz_splits(path: Path) -> dict[str, tuple[str, str]]:
    """For each split, the keys of its images and of its labels."""
    with _reading(path), zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
    found: dict[tuple[str | None, int], str] = {}
    for key in keys:
        words = re.split(r"[_-]", key.lower())
        for role, split in [(words[0], words[1:]), (words[-1], words[:-1])]:
            if role in _ROLES and (not split or split_named("_".join(split))):
                found.setdefault((split_named("_".join(split)), _ROLES[role]), key)
    pairs = {split: (key, found[split, 1]) for (split, role), key in found.items() if not role and (split, 1) in found}
    if not pairs:
        raise ValueError(f"{path} holds {listed(keys) or 'nothing'}. Save it with x_train, y_train, x_test and y_test.")
    return {split: pair for split, pair in pairs.items() if split} or {"train": pairs[None]}


def open_npz(path: Path, split: str | None, classes: Sequence[str] | None) -> ArrayDataset:
    """One split, with classes that are numbered over all of them."""
    keys = npz_splits(path)
    split = choose_split(split, keys, path)
    with _reading(path), np.load(path, allow_pickle=False) as archive:
        labels = {name: archive[key] for name, (_, key) in keys.items()}
        if classes is None:
            classes = next((archive[key].ravel().tolist() for key in _CLASS_KEYS if key in archive), None)
    if all(_is_one_hot(values) for values in labels.values()):
        classes = classes or [str(label) for label in range(labels[split].shape[1])]
        labels = {name: values.argmax(1) for name, values in labels.items()}
    labels = {name: values[:, 0] if values.shape[1:] == (1,) else values for name, values in labels.items()}
    targets, classes = number_labels(labels, classes, path)

    def pixels() -> np.ndarray:
        with _reading(path), np.load(path, allow_pickle=False) as archive:
            images = archive[keys[split][0]]
        return _as_pixels(images)

    state = path.stat()
    key = digest_of([path.resolve(), state.st_size, state.st_mtime_ns, state.st_ctime_ns, keys[split][0]])
    images = shared_array(key, pixels) if on_many_ranks() else pixels()
    try:
        return ArrayDataset(images, targets[split], classes=classes)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{keys[split][0]} of {path}: {error}") from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise ValueError(
            f"{path} cannot be read ({error}). Copy it again, or save it with numpy.savez from arrays of numbers or "
            "text: pickled objects are never loaded."
        ) from error


def _is_one_hot(labels: np.ndarray) -> bool:
    if labels.ndim != 2 or labels.shape[1] < 2 or labels.dtype.kind not in "biuf":
        return False
    return bool(((labels == 0) | (labels == 1)).all() and (labels.sum(1) == 1).all())


def _as_pixels(images: np.ndarray) -> np.ndarray:
    """Channels last, and uint8 wherever that loses nothing: whole numbers to 255, or the same divided by 255."""
    if images.ndim == 4 and images.shape[1] in (1, 3, 4) and images.shape[3] not in (1, 3, 4):
        images = images.transpose(0, 2, 3, 1)
    if images.dtype != np.uint8 and images.dtype.kind in "biuf" and images.size and images.min() >= 0:
        scale = 255 if images.dtype.kind in "bf" and images.max() <= 1 else 1
        pixels = np.empty(images.shape, np.uint8)
        for start in range(0, len(images), 1024):
            values = images[start : start + 1024].astype(np.float32) * scale
            if values.max() > 255 or np.abs(values - values.round()).max() > 0.1:
                return images
            pixels[start : start + 1024] = values.round()
        return pixels
    return np.ascontiguousarray(images)
