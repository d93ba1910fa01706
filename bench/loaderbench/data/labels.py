"""Labels of any kind become numbers, the same in every split."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

MOST_NUMBERED_CLASSES = 100_000


def class_name(label: object) -> str:
    """A label as text. macOS and Linux spell accents differently, so they are brought to one form."""
    return unicodedata.normalize("NFC", label.decode() if isinstance(label, bytes) else str(label))


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, for a message."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def number_labels(
    labels: Mapping[str, Any], classes: Sequence[str] | None, source: object
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each split's targets, and the class names.

    Names are numbered in the sorted order of the training split's, or by `classes`. Numbers stay as they are.
    """
    arrays = {split: np.asarray(values) for split, values in labels.items()}
    names = None if classes is None else [class_name(name) for name in classes]
    if any(array.dtype.kind in "OSU" for array in arrays.values()):
        return _number_names(labels, names, source)
    for split, array in arrays.items():
        if not np.isfinite(array).all():
            position = np.argwhere(~np.isfinite(array))[0, 0]
            raise ValueError(f"Sample {position} of the {split} split of {source} has no finite label. Give it one.")
    if not all(array.ndim == 1 and (array.dtype.kind != "f" or (array % 1 == 0).all()) for array in arrays.values()):
        return arrays, names or []
    arrays = {split: array.astype(np.int64) for split, array in arrays.items()}
    count = max(int(array.max(initial=-1)) for array in arrays.values()) + 1
    if names is None:
        return arrays, [str(label) for label in range(count)] if count <= MOST_NUMBERED_CLASSES else []
    if count > len(names):
        raise ValueError(f"{source} has label {count - 1} but {len(names)} classes. Count labels from 0, or add names.")
    return arrays, names


def _number_names(
    labels: Mapping[str, Any], classes: list[str] | None, source: object
) -> tuple[dict[str, np.ndarray], list[str]]:
    names = {split: [class_name(label) for label in values] for split, values in labels.items()}
    if classes is None:
        classes = sorted(set(names["train"]) if "train" in names else set().union(*names.values()))
    number = {name: position for position, name in enumerate(classes)}
    for split, values in names.items():
        if unknown := sorted(set(values) - set(number)):
            raise ValueError(
                f"{listed(map(repr, unknown))} in the {split} split of {source} is not among its classes "
                f"({listed(classes)}). Correct the label, or pass classes=[...] with every name."
            )
    return {split: np.array([number[name] for name in values], np.int64) for split, values in names.items()}, classes
