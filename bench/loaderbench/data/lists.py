"""Images that are listed with their labels: in a CSV, or in two lists."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from loaderbench.data.files import FileDataset
from loaderbench.data.labels import number_labels
from loaderbench.data.listing import entries
from loaderbench.data.splits import choose_split, split_named
from loaderbench.data.table import Row, read_table

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_NUMBER_WITH_COMMA = re.compile(r"[+-]?[\d.,]+")
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null"}


def open_lists(paths: Iterable[Any], labels: Any, classes: Sequence[str] | None, root: Path | None) -> FileDataset:
    """Paths with one label each: names, or numbers."""
    files = [os.path.abspath(os.path.join(root or "", os.path.expanduser(path))) for path in paths]
    labels = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    for position, label in enumerate(labels):
        if label is None or label != label:
            raise ValueError(f"labels[{position}] is {label}. Give that image a label, or leave it out.")
    targets, classes = number_labels({"train": labels}, classes, "the lists")
    return FileDataset(files, targets["train"], classes)


def table_splits(path: Path, root: Path | None = None, label_column: str | None = None) -> dict[str, list[Row]]:
    """The rows of each split, by the table's split column, or else by its name, as in `val.csv`."""
    splits: dict[str, list[Row]] = {}
    default = split_named(path.stem) or "train"
    for row in read_table(path, root, label_column):
        splits.setdefault(row.split or default, []).append(row)
    return splits


def open_table(
    path: Path, split: str | None, classes: Sequence[str] | None, root: Path | None, label_column: str | None
) -> FileDataset:
    """One split of a CSV. Classes are numbered by the training rows, which for `val.csv` are in `train.csv`."""
    splits = table_splits(path, root, label_column)
    split = choose_split(split, splits, path)
    rows = splits[split]
    if not any(os.path.exists(row.path) for row in rows[:100]):
        raise FileNotFoundError(
            f"{rows[0].path}, from line {rows[0].line} of {path}, does not exist. Write paths relative to the "
            "table's folder, or pass root=... with the folder they start at."
        )
    tables = {split: (path, rows)}
    if "train" in splits:
        tables["train"] = path, splits["train"]
    elif classes is None and (sibling := _training_table_beside(path)):
        tables["train"] = sibling, read_table(sibling, root, label_column)
    targets, classes = number_labels(_labels(tables, classes), classes, path)
    return FileDataset([row.path for row in rows], targets[split], classes)


def _labels(tables: dict[str, tuple[Path, list[Row]]], classes: Sequence[str] | None) -> dict[str, list[Any]]:
    """Numbers if every label is one, and otherwise names."""
    names = {row.label for _, rows in tables.values() for row in rows}
    missing = {name for name in names if name.lower() in _MISSING}
    given = classes is not None and names <= set(map(str, classes))
    numeric = not given and all(map(_NUMBER.fullmatch, names - missing))
    unclear = not given and not numeric and all(map(_NUMBER_WITH_COMMA.fullmatch, names - missing))
    for path, rows in tables.values():
        for row in rows:
            if not row.label or (numeric and row.label in missing):
                raise ValueError(f"Line {row.line} of {path} has no label. Fill it in or remove the line.")
            if unclear and "," in row.label:
                raise ValueError(
                    f"The label {row.label!r} on line {row.line} of {path} could be one number or several. Write "
                    "numbers with a decimal point, or pass classes=[...] if it is a name."
                )
    return {split: [float(row.label) if numeric else row.label for row in rows] for split, (_, rows) in tables.items()}


def _training_table_beside(path: Path) -> Path | None:
    siblings = (path.with_name(name) for name in entries(path.parent)[1])
    return next((file for file in siblings if file.suffix == path.suffix and split_named(file.stem) == "train"), None)
