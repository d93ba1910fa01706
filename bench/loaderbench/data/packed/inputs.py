"""Whatever is to be packed becomes a stream of samples for each split."""

import copy
import os
import pickle
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Dataset, IterableDataset
from torchvision.datasets import DatasetFolder
from torchvision.datasets.folder import default_loader, pil_loader

from loaderbench.data.encoded import EncodedDataset
from loaderbench.data.files import FileDataset
from loaderbench.data.image_file import read_image_file, rgb_pixels
from loaderbench.data.nesting import locate, parts
from loaderbench.data.opening import open_dataset, splits_of
from loaderbench.data.orientation import orientation_of
from loaderbench.data.packed.encoding import ImageBytes, Pixels
from loaderbench.data.packed.shards import find_shards, read_shards
from loaderbench.data.photos import PhotoDataset
from loaderbench.data.splits import SPLITS, choose_split, split_named

# The name for errors, a function that gives the image and may run on any thread, and the label.
Sample = tuple[str, Callable[[], ImageBytes | Pixels], Any]


@dataclass(frozen=True)
class Input:
    samples: Iterable[Sample]
    count: int | None = None
    classes: list[str] | None = None


def inputs_of(source: Any, splits: Sequence[str] | None, options: dict[str, Any]) -> dict[str, Input]:
    """The splits to pack, the training split first. `options` are `open_dataset`'s."""
    openers: dict[str, Callable[[], Input]]
    if shards := find_shards(source):
        openers = {split: partial(_of_shards, paths, options.get("classes")) for split, paths in shards.items()}
    elif isinstance(source, str | os.PathLike):
        openers = {split: partial(_of_source, source, split, options) for split in _splits(source, options)}
    elif isinstance(source, Mapping):
        openers = {split_named(name) or name: partial(_of_part, part, name, options) for name, part in source.items()}
        if not source or len(openers) < len(source) or set(openers) - set(SPLITS):
            raise ValueError(f"The splits to pack are called {list(source)}. Call them train, val and test.")
    else:
        openers = {"train": partial(_of_source, source, None, options)}
    wanted = set(openers) if splits is None else {choose_split(split, openers, "The source") for split in splits}
    inputs: dict[str, Input] = {}
    for split in sorted(wanted, key=SPLITS.index):
        try:
            inputs[split] = openers[split]()
        except ValueError as error:
            if not inputs:
                raise
            raise ValueError(f"{error} Or pack only the others, with splits={list(inputs)} (--splits).") from error
    return inputs


def _splits(source: str | os.PathLike[str], options: dict[str, Any]) -> list[str]:
    return splits_of(source, **{name: value for name, value in options.items() if name != "labels"})


def _of_part(source: Any, split: str, options: dict[str, Any]) -> Input:
    """A source that has several splits gives the one that it stands for."""
    several = isinstance(source, str | os.PathLike) and len(_splits(source, options)) > 1
    return _of_source(source, split if several else None, options)


def _of_shards(paths: list[str], classes: list[str] | None) -> Input:
    return Input(((name, partial(ImageBytes, data), label) for name, data, label in read_shards(paths)), None, classes)


def _of_source(source: Any, split: str | None, options: dict[str, Any]) -> Input:
    if isinstance(source, str | os.PathLike) or _lists_paths(source):
        source = open_dataset(source, split, **options)
    dataset = _without_transforms(source)
    classes = _classes(dataset) or options.get("classes")
    if isinstance(dataset, IterableDataset) or not (hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")):
        return Input((_of_item(item, index) for index, item in enumerate(dataset)), None, classes)
    return Input(_samples(dataset), len(dataset), classes)


def _lists_paths(source: Any) -> bool:
    while isinstance(source, list | tuple | np.ndarray) and len(source):
        source = source[0]
    return isinstance(source, str | os.PathLike)


def _without_transforms(dataset: Any) -> Any:
    """A shallow copy that gives its samples as they are stored. The caller's dataset is not touched."""
    if not hasattr(dataset, "__dict__"):
        return dataset
    bare = copy.copy(dataset)
    for name in ("transform", "transforms", "target_transform"):
        if callable(vars(bare).get(name)):
            setattr(bare, name, _unchanged if name != "transforms" else _all_unchanged)
    if isinstance(bare, ConcatDataset):
        bare.datasets = [_without_transforms(part) for part in bare.datasets]
    for name, inner in list(vars(bare).items()):
        if isinstance(inner, Dataset):
            setattr(bare, name, _without_transforms(inner))
    return bare


def _unchanged(value: Any) -> Any:
    return value


def _all_unchanged(*values: Any) -> Any:
    return values if len(values) > 1 else values[0]


def _classes(dataset: Any) -> list[str] | None:
    if hasattr(dataset, "classes") or not parts(dataset, exact=True):
        return [str(name) for name in getattr(dataset, "classes", ())] or None
    first, *others = map(_classes, parts(dataset))
    if any(other != first for other in others):
        raise ValueError("The parts of the ConcatDataset have different classes. Open each with the same classes=.")
    return first


def _samples(dataset: Any) -> Iterator[Sample]:
    readers = np.empty(len(dataset), object)
    rows = np.empty(len(dataset), np.int64)
    for leaf, own_rows, positions in locate(dataset, np.arange(len(dataset))):
        readers[positions] = partial(_of_file, leaf)
        rows[positions] = own_rows
    for index in range(len(dataset)):
        yield readers[index](int(rows[index])) or _of_item(_fixed_item(dataset, index), index)


def _of_file(dataset: Any, index: int) -> Sample | None:
    """The sample as a file, where the dataset is known to do no more than read that file."""
    kind = type(dataset)
    if kind.__getitem__ is DatasetFolder.__getitem__ and dataset.loader in (default_loader, pil_loader):
        path, label = dataset.samples[index]
        return str(path), lambda: ImageBytes(read_image_file(path), like_torchvision=True), label
    if kind.__getitem__ is not PhotoDataset.__getitem__ or kind.photo not in (FileDataset.photo, EncodedDataset.photo):
        return None
    return dataset.image_name(index), lambda: ImageBytes(dataset.image_bytes(index)), dataset.targets[index].item()


def _fixed_item(dataset: Any, index: int) -> Any:
    """Reading the first samples must draw no random number, and give the same image twice."""
    if index >= 32:
        return dataset[index]
    before = _random_state()
    item = dataset[index]
    first, again = (_of_item(read, index)[1]().array for read in (item, dataset[index]))
    if _random_state() != before or not np.array_equal(first, again):
        raise ValueError(
            f"{type(dataset).__name__} augments its samples at random, and packing would freeze one draw for ever. "
            "Keep the augmentation in its .transform, which is left out, or pack a copy that has none."
        )
    return item


def _random_state() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


def _of_item(item: Any, index: int) -> tuple[str, Callable[[], Pixels], Any]:
    name = f"Sample {index}"
    if isinstance(item, Mapping) and {"image", "label"} <= set(item):
        item = item["image"], item["label"]
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise TypeError(f"{name} is not an (image, label) pair, which is all that a packed file holds. Return one.")
    image, label = item
    if isinstance(label, np.ndarray | np.generic | torch.Tensor) and np.prod(label.shape) == 1:
        label = label.item()
    if not isinstance(label, int | float | str):
        raise TypeError(f"The label of sample {index} is a {type(label).__name__}. Give one number or name.")
    pixels = _pixels(image, name)  # at once: the dataset may reuse its buffer
    return name, lambda: pixels, label


def _pixels(image: Any, name: str) -> Pixels:
    if isinstance(image, torch.Tensor) and image.dtype == torch.uint8:
        image = (image.permute(1, 2, 0) if image.ndim == 3 and len(image) in (1, 3, 4) else image).cpu().numpy()
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] in [(), (1,), (3,), (4,)]:
        image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    if not isinstance(image, Image.Image) or 0 in image.size:
        found = f"{type(image).__name__} {getattr(image, 'dtype', '')} {tuple(getattr(image, 'shape', ()))}"
        raise TypeError(f"{name} is a {found}. Give a PIL image or uint8 pixels, before ToTensor and Normalize.")
    return Pixels(rgb_pixels(image), orientation_of(image))
