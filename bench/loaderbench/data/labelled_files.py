"""One split of a folder or a table, with the training split's numbers for its classes."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from loaderbench.data.files import FileDataset
from loaderbench.data.folders import ClassFolders
from loaderbench.data.labels import (
    UNLABELLED,
    class_name,
    class_numbers,
    listed,
    number_labels,
    numbers_in,
    ordered_classes,
    unknown_numbering,
)
from loaderbench.data.layouts import Options, Part, find_splits, split_of, tables_in, training_beside
from loaderbench.data.listing import ANNOTATION_FOLDERS, IMAGE_FOLDERS, entries, image_subfolders, images_under
from loaderbench.data.splits import SPLITS, choose_split, refuse_unlabelled_validation, split_named
from loaderbench.data.table import Table

_LABEL_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".mat", ".xls", ".xlsx", ".parquet")


def open_files(source: Path, wanted: str | None, options: Options) -> FileDataset:
    splits = find_splits(source, options)
    split = choose_split(wanted, splits, source)
    part = _only(splits[split], split)
    if isinstance(part, Table):
        labels = part.labels(split, options.classes)
        paths = part.paths(split)
    else:
        paths, labels = _folder_samples(part, split, source, splits, options)
    if split == "train" and source.is_dir():
        _refuse_unread_splits(source, part, splits, options)
        _warn_of_the_rest(source, splits)
    if labels is None:
        refuse_unlabelled_validation(wanted, source)
        return FileDataset(paths, np.full(len(paths), UNLABELLED), _training_classes(source, splits, options))
    if options.classes is not None:
        return FileDataset(paths, *_by_given_classes(labels, part, split, options.classes))
    if split == "train":
        return FileDataset(paths, *_as_training(labels, part, source, options))
    numberings = [_like(training, labels, part, split) for training in _training(source, splits, options)]
    if not numberings and numbers_in(labels) is None and _training_may_be_elsewhere(source):
        raise unknown_numbering(part.path)
    if any(classes != numberings[0][1] for _, classes in numberings):
        raise unknown_numbering(part.path)
    return FileDataset(paths, *(numberings[0] if numberings else _alone(labels, part, split, splits)))


def _only(parts: list[Part], split: str) -> Part:
    if len(parts) > 1:
        raise ValueError(f"{parts[0].path} and {parts[1].path} are both the {split} split. Open one by its own path.")
    return parts[0]


def _folder_samples(
    folder: ClassFolders, split: str, source: Path, splits: dict[str, list[Part]], options: Options
) -> tuple[list[str], list[str] | None]:
    tables = [(name, part) for name, parts in splits.items() for part in parts if isinstance(part, Table)]
    for name in ("root", "label_column"):
        if getattr(options, name) is not None and not tables:
            raise ValueError(f"{name}= does not apply to {source}. Leave it out, or open the table that it is for.")
    if split == "train":
        folder.check_holds_no_split()
    if split == "train" or "train" not in splits:
        try:
            folder.check()
        except ValueError as error:
            raise ValueError(f"{error}{_lists_near(folder.path, options)}") from None
    paths, labels = folder.samples
    if not paths:
        raise ValueError(
            f"{folder.path} holds no images. Put them in one subfolder a class, or give a CSV or a packed file."
        )
    if labels is None and split == "test":
        return paths, None
    is_split = len(splits) > 1 or folder.split is not None
    if labels is None and is_split:
        raise _no_labels(folder.path, _label_files(source) or _label_files(source.parent), options)
    one_class = labels is None or (len(folder.names) == 1 and not is_split)
    if one_class and options.classes is None and (files := _label_files(source)):
        raise _no_labels(
            folder.path, files, options, " If they are all of one class, pass classes= with its folder's name."
        )
    labels = labels or [class_name(folder.path.name)] * len(paths)
    if split != "train":
        return paths, labels
    held_out = {os.path.normpath(path) for name, table in tables if name != "train" for path in table.paths(name)}
    kept = [at for at, path in enumerate(paths) if path not in held_out]
    return [paths[at] for at in kept], [labels[at] for at in kept]


def _label_files(folder: Path) -> list[Path]:
    """What looks as if it held labels."""
    subfolders, files = entries(folder)
    found = [folder / name for name in files if name.lower().endswith(_LABEL_SUFFIXES)]
    found += [folder / name for name in subfolders if name.lower() in ANNOTATION_FOLDERS]
    if IMAGE_FOLDERS & set(map(str.lower, subfolders)):
        found += [folder / name for name in files if name.lower().endswith(".txt") and "readme" not in name.lower()]
    return [path for path in found if "submission" not in path.name.lower()]


def _no_labels(folder: Path, label_files: list[Path], options: Options, more: str = "") -> ValueError:
    where = f" The labels may be in {listed(label_files, 3)}." if label_files else ""
    return ValueError(
        f"The images in {folder} have no labels.{where}{_lists_near(folder, options)} Open a CSV of `path,label`, move "
        f"them into one subfolder a class, or call open_dataset(paths, labels=[...]).{more}"
    )


def _lists_near(folder: Path, options: Options) -> str:
    """Advice for lists that are kept apart, as in `meta/train.txt`."""
    homes = [folder / name for name in entries(folder)[0] if name.lower() in ANNOTATION_FOLDERS]
    paths = [table.path for home in homes for table in tables_in(home, "train", options) if table.finds_images]
    paths = sorted(
        (path for path in paths if split_named(path.stem)), key=lambda path: split_named(path.stem) != "train"
    )
    return f" To keep the splits apart, open the lists: {listed(paths, 3)}." if paths else ""


def _refuse_unread_splits(source: Path, part: Part, splits: dict[str, list[Part]], options: Options) -> None:
    """A file such as `train_test_split.txt` says that not every image is for training."""
    if len(splits) > 1 or options.classes is not None or split_of(part.path):
        return
    for name in entries(source)[1]:
        stem, suffix = os.path.splitext(name.lower())
        if suffix in (*_LABEL_SUFFIXES, ".txt") and ("split" in stem or split_named(stem) in ("val", "test")):
            everything = "Pass classes=[...]" if part.path == source else f"Open {part.path}"
            raise ValueError(
                f"{everything}, to train on every image: {source / name} seems to hold some out, in a form that is not "
                "read. To keep them apart, open a CSV of `path,label,split`."
            )


def _warn_of_the_rest(source: Path, splits: dict[str, list[Part]]) -> None:
    """Name the images that are in no split."""
    parts = [(split, part) for split in splits for part in splits[split]]
    folders = {os.fspath(part.path) for _, part in parts if isinstance(part, ClassFolders)}
    rest = set(images_under(source, skipping=folders))
    for split, part in parts:
        if rest and isinstance(part, Table):
            with suppress(ValueError, FileNotFoundError):  # raised when that split is opened
                rest -= set(map(os.path.normpath, part.paths(split)))
    if rest:
        warnings.warn(f"Left out, being in no split's folder or list: {listed(sorted(rest), 3)}.", stacklevel=4)


def _training(source: Path, splits: dict[str, list[Part]], options: Options) -> list[Part]:
    return splits["train"] if "train" in splits else training_beside(source, options)


def _training_may_be_elsewhere(source: Path) -> bool:
    """Not if the source is a whole dataset, or the only folder of images far and wide."""
    if not source.is_dir():
        return True
    if split_of(source) is None:
        return False
    with suppress(PermissionError):
        return image_subfolders(source.parent) != [source.name] or bool(_label_files(source.parent))
    return True


def _training_classes(source: Path, splits: dict[str, list[Part]], options: Options) -> list[str]:
    """For a split without labels, which needs none."""
    if options.classes is not None:
        return [class_name(name) for name in options.classes]
    for training in _training(source, splits, options):
        with suppress(ValueError):
            return _like(training, [], training, "test")[1]
    return []


def _as_training(labels: list[str], part: Part, source: Path, options: Options) -> tuple[np.ndarray, list[str]]:
    """Whatever stands beside `train` with none but its classes, such as `holdout`, has its numbers."""
    if split_named(source.stem) is None and numbers_in(labels) is None:
        with suppress(ValueError, OSError):
            for training in training_beside(source, options):
                if split_named(training.path.stem):
                    return _like(training, labels, part, "train")
    return _alone(labels, part, "train", {})


def _alone(labels: list[str], part: Part, split: str, splits: dict[str, list[Part]]) -> tuple[np.ndarray, list[str]]:
    """By its own labels, and those of the other held-out splits."""
    if isinstance(part, Table):
        others = {name: part.labels(name) for name in part.splits if name != split and split != "train"}
        targets, classes = number_labels({**{k: v for k, v in others.items() if v}, split: labels}, None, part.path)
        return targets[split], classes
    folders = [part, *(other for name in SPLITS for other in splits.get(name, ()) if isinstance(other, ClassFolders))]
    names = {name for folder in folders for name in folder.names}
    return _by_given_classes(labels, part, split, ordered_classes(names or set(labels)))


def _like(training: Part, labels: list[str], part: Part, split: str) -> tuple[np.ndarray, list[str]]:
    """Numbered as the training split is."""
    name = "val" if split == "train" else split
    if isinstance(training, Table):
        targets, classes = number_labels({"train": training.labels("train"), name: labels}, None, part.path)
        return targets[name], classes
    if not training.names:
        raise unknown_numbering(part.path)
    training.check()
    classes = ordered_classes(training.names)
    if not (isinstance(part, Table) and class_numbers(training.names)):
        _check_known(labels, part, training.names, f"{training.path.name}/")
    return _by_given_classes(labels, part, split, classes)


def _by_given_classes(
    labels: list[str], part: Part, split: str, classes: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    if isinstance(part, ClassFolders) and not class_numbers(labels):
        _check_known(labels, part, [class_name(name) for name in classes], "classes=")
    targets, names = number_labels({split: labels}, classes, part.path)
    return targets[split], names


def _check_known(labels: list[str], part: Part, names: list[str], owner: str) -> None:
    unknown = sorted(set(labels) - set(names))
    theirs, ours = class_numbers(names), class_numbers(labels)
    if not unknown or (theirs and ours and set(ours.values()) <= set(theirs.values())):
        return
    if ours and not theirs:
        raise ValueError(
            f"{part.path} has numbers for labels, and {owner} has names ({listed(names)}). Pass classes=[...] for "
            "every split, with the names in the order of their numbers."
        )
    is_folder = (part.path / unknown[0]).is_dir()
    raise ValueError(
        f"{part.path / unknown[0] if is_folder else f'{unknown[0]!r} in {part.path}'} is not a class of {owner} "
        f"({listed(names)}). Rename or remove it, or pass classes=[...] with every name."
    )
