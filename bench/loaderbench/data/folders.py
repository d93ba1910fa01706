"""Folders with one subfolder a class, with or without train/, val/ and test/ above them."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from loaderbench.data.files import FileDataset
from loaderbench.data.labels import class_name, listed
from loaderbench.data.listing import entries, files_under, is_image
from loaderbench.data.splits import choose_split, split_named


def folder_splits(root: Path, classes: Sequence[str] = ()) -> dict[str, Path]:
    """Each split's folder. A folder without splits is itself the training split, unless its name says otherwise."""
    return _splits_in(root, classes) or {split_named(root.name) or "train": root}


def open_folder(root: Path, split: str | None, classes: Sequence[str] | None) -> FileDataset:
    """One split. Classes are numbered as in the training folder, even when `val/` is opened by its own path."""
    splits = folder_splits(root, classes or ())
    folder = splits[choose_split(split, splits, root)]
    reference = splits.get("train") or _training_folder_beside(folder)
    subfolders, loose = entries(folder)
    images = {name: list(filter(is_image, files_under(folder / name))) for name in subfolders}
    loose = list(filter(is_image, (os.path.join(folder, name) for name in loose)))
    if not any(images.values()):
        return _unlabelled(folder, loose)
    if loose:
        warnings.warn(f"Left out, being in no class folder: {listed(loose, 3)}.", stacklevel=2)
    names = [class_name(name) for name in (entries(reference)[0] if classes is None else classes)]
    number = {name: label for label, name in enumerate(names)}
    paths: list[str] = []
    targets: list[int] = []
    for name, files in images.items():
        if files and class_name(name) not in number:
            known = f"{reference.name}/" if classes is None else "classes="
            raise ValueError(
                f"{folder / name} is not a class of {known} ({listed(names)}). Rename or remove the folder."
            )
        paths += files
        targets += [number[class_name(name)] for _ in files]
    return FileDataset(paths, np.array(targets, np.int64), names)


def _splits_in(root: Path, classes: Sequence[str]) -> dict[str, Path]:
    subfolders = entries(root)[0]
    named = [name for name in subfolders if split_named(name)]
    if not named or set(subfolders) <= set(classes):
        return {}
    others = [name for name in subfolders if name not in named and _holds_images(root / name)]
    nested = [name for name in named if any(_holds_images(root / name / sub) for sub in entries(root / name)[0])]
    if others and not nested:
        return {}  # car/, bus/ and train/ are classes
    if others and len(named) == 1:
        raise ValueError(
            f"{root / named[0]} could be a split, or a class like {listed(others)}. "
            "Open it by its own path if it is a split, or pass classes=[...] if it is a class."
        )
    splits: dict[str, Path] = {}
    for name in named:
        split = str(split_named(name))
        if not _holds_images(root / name):
            continue
        if split in splits:
            raise ValueError(f"{splits[split]} and {root / name} are both the {split} split. Open one by its own path.")
        splits[split] = root / name
    return splits


def _training_folder_beside(folder: Path) -> Path:
    siblings = (folder.parent / name for name in entries(folder.parent)[0] if split_named(name) == "train")
    return next(filter(_holds_images, siblings), folder)


def _holds_images(folder: Path) -> bool:
    return any(map(is_image, files_under(folder)))


def _unlabelled(folder: Path, paths: list[str]) -> FileDataset:
    """A plain folder of images is one class. In a split, that would stand in for labels that are kept elsewhere."""
    if not paths:
        raise ValueError(
            f"{folder} holds no images. Put them in one subfolder a class, or give a CSV or a packed file."
        )
    if split_named(folder.name):
        raise ValueError(
            f"The images in {folder} have no labels. Move them into one subfolder a class, or list them in a CSV."
        )
    return FileDataset(paths, np.zeros(len(paths), np.int64), [class_name(folder.name)])
