"""Labels of any kind become numbers, the same in every split."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from loaderbench.data.listing import names_file

MOST_NUMBERED_CLASSES = 100_000
UNLABELLED = -1
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.IGNORECASE | re.ASCII)
_FEWEST_MEASUREMENTS = 20


def class_name(label: object) -> str:
    """A label as text. macOS and Linux spell accents differently, so they are brought to one form."""
    return unicodedata.normalize("NFC", label.decode() if isinstance(label, bytes) else str(label))


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, for a message."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def numbers_in(labels: Collection[str]) -> dict[str, int] | dict[str, float] | None:
    """The number that each label spells. None if one is a name, or if two, like `01` and `001`, would become one."""
    distinct = set(labels)
    if not all(map(NUMBER.fullmatch, distinct)):
        return None
    exact = {label: Decimal(label) for label in distinct}
    numbers: dict[str, int] | dict[str, float]
    if all(value == value.to_integral_value() for value in exact.values()):
        if any(abs(value) >= 2**63 for value in exact.values()):
            return None
        numbers = {label: int(value) for label, value in exact.items()}
    else:
        numbers = {label: float(value) for label, value in exact.items()}
    spellings = {re.sub(r"\.0*$", "", label) for label in distinct}  # 1 and 1.0 are one label
    return numbers if len(set(numbers.values())) == len(spellings) else None


def class_numbers(names: Collection[str]) -> dict[str, int] | None:
    """The same, if each is a number that a class can have."""
    numbers = numbers_in(names)
    if not numbers or not all(isinstance(n, int) and 0 <= n < MOST_NUMBERED_CLASSES for n in numbers.values()):
        return None
    return {name: int(number) for name, number in numbers.items()}


def ordered_classes(names: Collection[str]) -> list[str]:
    """Sorted, unless the names are numbers: then each stands at its own."""
    numbers = class_numbers(names)
    if numbers is None or len(set(numbers.values())) < len(numbers):
        return sorted(names)
    name_of = {number: name for name, number in numbers.items()}
    return [name_of.get(number, str(number)) for number in range(max(name_of) + 1)]


def numbered_classes(labels: np.ndarray) -> list[str]:
    """Names for labels that count from 0; none for regression targets or sparse identifiers."""
    if labels.ndim != 1 or labels.dtype.kind not in "iu" or not labels.size:
        return []
    count = int(labels.max()) + 1
    return [str(label) for label in range(count)] if count <= max(len(labels), MOST_NUMBERED_CLASSES) else []


def unknown_numbering(source: object) -> ValueError:
    return ValueError(
        f"It is not clear which training split numbers the classes of {source}. Pass classes=[...] (--classes) with "
        "the training set's .classes, or with the names in any order if there is no training set."
    )


def number_labels(
    labels: Mapping[str, Any], classes: Sequence[str] | None, source: object
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each split's targets, and the class names.

    Names are numbered in the sorted order of the training split's, or by `classes`. Numbers stay as they are, also
    where they are written as text.
    """
    arrays = {split: _as_array(values) for split, values in labels.items()}
    names = None if classes is None else [class_name(name) for name in classes]
    if names is not None and (isinstance(classes, str) or len(set(names)) < len(names)) and _any_text(arrays):
        raise ValueError(f"classes= is {listed(names)}. Give a list that has each name once.")
    if _any_text(arrays):
        texts = {split: [class_name(label) for label in values] for split, values in labels.items()}
        numbers = _read_as_numbers(texts, names, source)
        if numbers is None:
            return _number_names(texts, names, source)
        arrays = {split: np.array(values) for split, values in numbers.items()}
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


def _as_array(labels: Any) -> np.ndarray:
    """Numbers that int64 cannot hold are ids, and so names."""
    array = np.asarray(labels)
    too_large = array.ndim == 1 and array.dtype.kind in "uf" and (array[np.isfinite(array)] >= 2.0**63).any()
    return array.astype(object) if too_large else array


def _any_text(arrays: Mapping[str, np.ndarray]) -> bool:
    return any(array.dtype.kind in "OSU" for array in arrays.values())


def _read_as_numbers(
    texts: Mapping[str, list[str]], classes: list[str] | None, source: object
) -> dict[str, list[float]] | None:
    """None if the labels are names. The training split decides, so that opening it alone gives the same answer."""
    distinct = set().union(*texts.values())
    if classes is not None and distinct <= set(classes):
        return None
    if "train" in texts and numbers_in(texts["train"]) is None:
        return None
    numbers = {}
    for split, labels in texts.items():
        number_of = numbers_in(labels)
        if number_of is None:
            if classes is None and "train" in texts:
                raise ValueError(
                    f"The {split} split of {source} has names ({listed(sorted(set(labels)))}) where the training split "
                    "has numbers. Pass classes=[...] with the names in the order of their numbers."
                )
            return None
        if any(number_of.get(name, position) != position for position, name in enumerate(classes or ())):
            return None  # a label that is one class's name cannot also be another's number
        numbers[split] = [number_of[label] for label in labels]
    return numbers


def _number_names(
    names: Mapping[str, list[str]], classes: list[str] | None, source: object
) -> tuple[dict[str, np.ndarray], list[str]]:
    if classes is None:
        training = names["train"] if "train" in names else [name for values in names.values() for name in values]
        classes = sorted(set(training))
        _check_are_classes(classes, len(training), source)
    number = {name: position for position, name in enumerate(classes)}
    for split, values in names.items():
        if unknown := sorted(set(values) - set(number)):
            raise ValueError(
                f"{listed(map(repr, unknown))} in the {split} split of {source} is not among its classes "
                f"({listed(classes)}). Correct the label, or pass classes=[...] with every name."
            )
    return {split: np.array([number[name] for name in values], np.int64) for split, values in names.items()}, classes


def _check_are_classes(names: list[str], samples: int, source: object) -> None:
    if file := next(filter(names_file, names), None):
        raise ValueError(
            f"The label {file!r} in {source} is the path of a file, such as a mask, and a label is one class or "
            "number. Choose another column with label_column=, or write a Dataset that reads both files."
        )
    rarely_repeated = len(names) >= max(_FEWEST_MEASUREMENTS, samples / 2)
    if rarely_repeated and all(map(NUMBER.fullmatch, names)) and any("." in name for name in names):
        raise ValueError(
            f"The labels of {source} write one number in two ways, like 0.5 and 0.50. Write them alike if they are "
            "measurements, or pass classes=[...] if they are names."
        )
