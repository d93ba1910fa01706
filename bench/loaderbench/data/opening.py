"""One way in for every kind of source."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
from PIL import Image
from torchvision.datasets.vision import StandardTransform

from loaderbench.data.files import FileDataset
from loaderbench.data.labelled_files import open_files
from loaderbench.data.labels import number_labels
from loaderbench.data.layouts import Options, find_splits
from loaderbench.data.named import NAMED_SPLITS, imagenette_folder, open_named
from loaderbench.data.npz import npz_splits, open_npz
from loaderbench.data.packed.reader import PackedDataset, PackedFile
from loaderbench.data.sources import TABLE_SUFFIXES, locate
from loaderbench.data.splits import SPLITS, choose_split


def open_dataset(
    source: str | os.PathLike[str] | Sequence[Any],
    split: str | None = None,
    transform: Callable[[Image.Image], Any] | None = None,
    target_transform: Callable[[Any], Any] | None = None,
    *,
    labels: ArrayLike | None = None,
    classes: Sequence[str] | None = None,
    root: str | os.PathLike[str] | None = None,
    label_column: str | int | None = None,
) -> Any:
    """Open a map-style dataset, with `.classes`, `.targets` and `.transform`. The transform receives a PIL image.

    Args:
        source: a name (cifar10, cifar100, mnist, fashion-mnist, mnist-5k, imagenette), an .npz, a folder, a CSV, a
            packed file, a list of paths with `labels=`, the pair `(paths, labels)`, or a list of `(path, label)`.
        split: "train", "val" or "test". The last two stand for each other when only one exists. By default, the first
            of the three that the source has.
        transform: called with each PIL image.
        target_transform: called with each label.
        labels: one name or number for each path of a list.
        classes: the class names in the order of their numbers, in place of the training split's sorted names.
        root: the folder at which the relative paths of a CSV or a list start.
        label_column: the heading of a CSV's labels, or their column's position from 0, where that is not clear.

    Example:
        ```python
        train = lb.open_dataset("photos", "train", transform)
        val = lb.open_dataset("photos", "val", val_transform)
        ```
    """
    folder = _folder(root)
    dataset: Any
    if not isinstance(source, str | os.PathLike):
        choose_split(split, ["train"], "A list of paths")
        dataset = _open_lists(*_paths_and_labels(source, labels), classes, folder)
    elif isinstance(found := _locate(source), str):
        _refuse(found, labels=labels, classes=classes, root=root, label_column=label_column)
        dataset = open_named(found, split)
    elif _kind(found) == "files":
        _refuse(found, labels=labels)
        dataset = open_files(found, split, Options(classes, folder, label_column))
    elif _kind(found) == "packed":
        _refuse(found, labels=labels, classes=classes, root=root, label_column=label_column)
        dataset = PackedDataset(found, split)
    else:
        _refuse(found, labels=labels, root=root, label_column=label_column)
        dataset = open_npz(found, split, classes)
    dataset.transform = transform
    dataset.target_transform = target_transform
    if hasattr(dataset, "transforms"):
        dataset.transforms = StandardTransform(transform, target_transform)
    return dataset


def splits_of(
    source: str | os.PathLike[str],
    *,
    classes: Sequence[str] | None = None,
    root: str | os.PathLike[str] | None = None,
    label_column: str | int | None = None,
) -> list[str]:
    """Which of "train", "val" and "test" a name or a path has."""
    found = _locate(source)
    if isinstance(found, str):
        return list(NAMED_SPLITS)
    readers: dict[str, Callable[[Path], Any]] = {
        "files": lambda path: find_splits(path, Options(classes, _folder(root), label_column)),
        "npz": npz_splits,
        "packed": lambda path: PackedFile(path).splits,
    }
    return sorted(readers[_kind(found)](found), key=SPLITS.index)


def _folder(root: str | os.PathLike[str] | None) -> Path | None:
    return None if root is None else Path(os.path.abspath(os.path.expanduser(root)))


def _locate(source: str | os.PathLike[str]) -> str | Path:
    found = locate(source)
    return imagenette_folder() if found == "imagenette" else found


def _kind(path: Path) -> str:
    if path.is_dir():
        return "files"
    with path.open("rb") as file:
        if file.read(4) == b"\x89LBP":  # whatever it is called
            return "packed"
    return "files" if path.suffix.lower() in TABLE_SUFFIXES else "npz" if path.suffix.lower() == ".npz" else "packed"


def _refuse(source: object, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"{name}= does not apply to {source}. Leave it out.")


def _open_lists(paths: Iterable[Any], labels: Any, classes: Sequence[str] | None, root: Path | None) -> FileDataset:
    """Paths with one label each: names, or numbers."""
    files = [os.path.abspath(os.path.join(root or "", os.path.expanduser(path))) for path in paths]
    labels = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    for position, label in enumerate(labels):
        if label is None or label != label:
            raise ValueError(f"labels[{position}] is {label}. Give that image a label, or leave it out.")
    targets, classes = number_labels({"train": labels}, classes, "the lists")
    return FileDataset(files, targets["train"], classes)


def _paths_and_labels(source: Any, labels: Any) -> tuple[Any, Any]:
    if labels is not None:
        return source, labels
    items = list(source)
    if items and not any(isinstance(item, str | os.PathLike) or not hasattr(item, "__len__") for item in items):
        if isinstance(source, tuple) and len(items) == 2:
            return items[0], items[1]
        if all(len(item) == 2 for item in items):
            return [path for path, _ in items], [label for _, label in items]
    raise ValueError("A list of paths needs labels. Pass labels=[...], with one for each path.")
