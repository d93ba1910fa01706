"""Images that are given as a list of paths and one of labels."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from loaderbench.data.files import FileDataset
from loaderbench.data.labels import number_labels


def open_lists(paths: Iterable[Any], labels: Any, classes: Sequence[str] | None, root: Path | None) -> FileDataset:
    """Paths with one label each: names, or numbers."""
    files = [os.path.abspath(os.path.join(root or "", os.path.expanduser(path))) for path in paths]
    labels = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    for position, label in enumerate(labels):
        if label is None or label != label:
            raise ValueError(f"labels[{position}] is {label}. Give that image a label, or leave it out.")
    targets, classes = number_labels({"train": labels}, classes, "the lists")
    return FileDataset(files, targets["train"], classes)
