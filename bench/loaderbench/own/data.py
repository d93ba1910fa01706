"""A training and a validation set from the user's own function."""

import copy
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import torch
import xxhash
from PIL import Image
from torch.utils.data import IterableDataset, Subset

from loaderbench.data.fingerprint import digest_of
from loaderbench.data.nesting import walk
from loaderbench.data.opening import open_dataset
from loaderbench.data.spread import spread_indices
from loaderbench.own.paths import call, is_import_path, load, named_arguments
from loaderbench.randomness import borrowed_globals, seed_globals

DIGESTED_SAMPLES = 256


def open_splits(data: str | os.PathLike[str]) -> tuple[Any, Any]:
    """The training and the validation set of a name, a path or an import path. The first has `.classes`."""
    if not is_import_path(data):
        return open_dataset(data, split="train"), open_dataset(data, split="val")
    function = load(str(data))
    with _seeded():  # a random split must be the same in every run
        if {"split", "train"}.isdisjoint(named_arguments(function)):
            splits = call(function, usual={}, offered={})
        else:
            splits = [call(function, usual={}, offered={"split": s, "train": s == "train"}) for s in ("train", "val")]
    if not isinstance(splits, tuple | list) or len(splits) != 2:
        raise ValueError(f"It gave a {type(splits).__name__}. Return (train, val), or take `split` or `train`.")
    train, val = splits
    for dataset in splits:
        _check(dataset)
    if gives_tensors(train) != gives_tensors(val):
        raise ValueError("One split gives tensors and the other PIL images. Give both a transform, or neither.")
    if not gives_tensors(train):
        val = copy.copy(val)  # each gets a transform of its own
    if not hasattr(train, "classes"):
        # A list takes no attribute.
        train = cast(Any, train if hasattr(train, "__dict__") else Subset(train, range(len(train))))
        train.classes = _classes(splits)
    return train, val


def gives_tensors(dataset: Any) -> bool:
    """Whether the dataset brings its own transform."""
    return isinstance(dataset[0][0], torch.Tensor)


def describe_tensors(dataset: Any) -> tuple[tuple[int, int, int], list[float], list[float]]:
    """As `describe_images`, after a transform: the mean and deviation are those that undo it for display."""
    images = [dataset[index][0] for index in spread_indices(len(dataset), 64)]
    if len({image.shape for image in images}) > 1:
        raise ValueError(
            "Its images have different sizes, so they make no batch. Resize or crop them in the transform."
        )
    stack = torch.stack(images).float()
    low = stack.amin((0, 2, 3))
    high = stack.amax((0, 2, 3))
    scale = 1 / (high - low).clamp(min=1e-6)
    channels, height, width = images[0].shape
    return (channels, height, width), (-low * scale).tolist(), scale.tolist()


def validation_transform(train: Any, val: Any) -> Any:
    """For re-evaluating training images. A validation set that shows no transform leaves them their own."""
    return getattr(val, "transform", getattr(train, "transform", None))


def sample_digest(splits: Sequence[Any]) -> str:
    """A digest of the lengths and of a fixed sample, before the transform where that can be taken off."""
    parts = []
    for dataset in map(_plain, splits):
        indices = spread_indices(len(dataset), DIGESTED_SAMPLES)
        labels, pixels = _digests(dataset, indices)
        # Augmentation from a generator that we cannot seed would make the same data look new each time.
        parts.append((len(dataset), labels, pixels if _digests(dataset, indices)[1] == pixels else None))
    return digest_of(parts)


def _plain(dataset: Any) -> Any:
    if isinstance(dataset, Subset):
        return Subset(_plain(dataset.dataset), dataset.indices)
    plain = copy.copy(dataset)
    if getattr(plain, "transform", None) is not None:
        plain.transform = np.asarray  # a class may call its transform without asking whether it has one
        try:
            np.asarray(plain[0][0])
        except Exception:  # it does more with the result, so the transform stays
            return dataset
    return plain


def _digests(dataset: Any, indices: Sequence[int]) -> tuple[list[int], str]:
    labels = []
    digest = xxhash.xxh3_64()
    with _seeded():
        for index in indices:
            image, label = dataset[index]
            labels.append(int(label))
            digest.update(np.asarray(image).tobytes())
    return labels, digest.hexdigest()


def _check(dataset: Any) -> None:
    kind = type(dataset).__name__
    if isinstance(dataset, IterableDataset) or not (hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")):
        raise ValueError(f"It gave a {kind}. Give a dataset with __len__ and __getitem__, and not a loader.")
    if not len(dataset):
        raise ValueError(f"It gave an empty {kind}. Check where it looks for its files.")
    sample = dataset[0]
    if not isinstance(sample, tuple | list) or len(sample) != 2:
        raise ValueError(f"The samples of {kind} are not pairs. Return (image, label) from __getitem__.")
    image, label = sample
    if np.ndim(label) or np.asarray(label).dtype.kind not in "iu":
        raise ValueError(f"{kind} gives the label {label!r}. Give each image the number of its class, from 0.")
    if isinstance(image, Image.Image):
        if getattr(dataset, "transform", "absent") is not None:
            raise ValueError(f"{kind} gives PIL images. End its transform with ToTensor, or set .transform to None.")
    elif not (isinstance(image, torch.Tensor) and image.ndim == 3 and len(image) in (1, 3, 4)):
        found = f"{type(image).__name__} of shape {tuple(np.shape(image))}"
        raise ValueError(f"{kind} gives a {found}. Give PIL images, or C x H x W tensors with 1, 3 or 4 channels.")


def _classes(splits: Sequence[Any]) -> list[str]:
    whole = next(one for one in walk(splits[0]) if not isinstance(one, Subset))
    if hasattr(whole, "classes"):
        return list(whole.classes)
    targets = getattr(whole, "targets", None)
    labels = (split[index][1] for split in splits for index in range(len(split))) if targets is None else targets
    return [str(number) for number in range(max(map(int, labels)) + 1)]


@contextmanager
def _seeded() -> Iterator[None]:
    with borrowed_globals():
        seed_globals(0)
        yield
