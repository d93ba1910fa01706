"""Splits that number their classes differently: by their names, by their range, or by what the samples look like."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from loaderbench.data import nesting
from loaderbench.diagnosis.finding import Finding
from loaderbench.diagnosis.sample_statistics import SampleStatistics, nearest
from loaderbench.diagnosis.significance import Z
from loaderbench.diagnosis.split_reader import SplitReader, unaugmented

_FEWEST = 10  # samples of a class, in each split
_REMEDY = "Build one mapping from class names to numbers, from the training split, and use it for both splits."


def check_labels(train: SplitReader, val: SplitReader, same_scale: bool) -> Iterator[Finding]:
    if train.loaded.labels is None or val.loaded.labels is None:
        return
    finding = _by_names(train, val) or _by_range(train.loaded.labels, val.loaded.labels)
    if finding is None and same_scale:
        finding = _by_appearance(*unaugmented(train, val))
    elif finding is None:
        train.notes.append("The classes' appearance was not compared, since the splits differ in scale.")
    if finding:
        yield finding


def _numbers(split: SplitReader) -> dict[str, int]:
    """Each class name's number, if the dataset has names and the labels that it gives bear them out."""
    part, *others = nesting.leaves(split.adapter.dataset, exact=True)
    names = getattr(part, "classes", None)
    numbers = getattr(part, "class_to_idx", None)
    if numbers is None and isinstance(names, list | tuple):
        numbers = {str(name): number for number, name in enumerate(names)}
    if others or not isinstance(numbers, dict) or getattr(part, "target_transform", None) is not None:
        return {}
    labels: Any = split.loaded.labels
    return numbers if set(labels.tolist()) <= set(numbers.values()) else {}


def _by_names(train: SplitReader, val: SplitReader) -> Finding | None:
    one = _numbers(train)
    other = _numbers(val)
    moved = [name for name in other if one.get(name, other[name]) != other[name]]
    if not moved:
        return None
    return Finding(
        "label-mismatch",
        f"Class {moved[0]!r} is {one[moved[0]]} in training but {other[moved[0]]} in validation; in all, {len(moved)} "
        f"of {len(other)} are numbered differently.",
        f"{_REMEDY} ImageFolder numbers only the folders that it finds; open_dataset numbers all splits alike.",
        {"classes": {str(name): [int(one[name]), int(other[name])] for name in moved}},
    )


def _by_range(train: np.ndarray, val: np.ndarray) -> Finding | None:
    (one, counts) = np.unique(train, return_counts=True)
    (other, val_counts) = np.unique(val, return_counts=True)
    if one.dtype.kind != "i" or other.dtype.kind != "i" or len(one) != len(other) or len(one) < 2:
        return None
    if min(counts.min(), val_counts.min()) < 5 or set((other - one).tolist()) not in ({1}, {-1}):
        return None
    return Finding(
        "label-mismatch",
        f"Training labels run from {one[0]} to {one[-1]}, but validation labels from {other[0]} to {other[-1]}.",
        _REMEDY,
        {"train": one[[0, -1]].tolist(), "val": other[[0, -1]].tolist()},
    )


def _groups(stats: SampleStatistics) -> dict[Any, np.ndarray]:
    labels: Any = stats.labels
    if labels is None:
        return {}
    rows = np.random.default_rng(0).permutation(stats.unique_rows)
    names, counts = np.unique(labels[rows], return_counts=True)
    small = stats.middles.reshape(len(stats), -1)
    return {name: small[rows[labels[rows] == name]] for name in names[counts >= _FEWEST].tolist()}


def _by_appearance(train: SampleStatistics, val: SampleStatistics) -> Finding | None:
    if not (moved := look_alikes(train, val)):
        return None
    shown = ", ".join(f"{name!r} like {like!r}" for name, like in list(moved.items())[:4])
    return Finding(
        "label-mismatch",
        f"{len(moved)} validation classes look like other classes of training, and unlike their own: {shown}.",
        _REMEDY,
        {"looks_like": {str(name): like for name, like in moved.items()}},
    )


def look_alikes(train: SampleStatistics, val: SampleStatistics) -> dict[Any, Any]:
    """Half of the samples pair each validation class with its look-alike in training, and the other half test that."""
    known = _groups(train)
    asked = _groups(val)
    if min(len(known), len(asked)) < 2 or train.images != val.images:
        return {}
    whitening = _whitening([rows[::2] for rows in known.values()])
    known, asked = ({name: rows @ whitening for name, rows in groups.items()} for groups in (known, asked))
    if known.keys() == asked.keys():  # remove what augmentation does to all classes alike
        for groups in (known, asked):
            centre = np.mean([rows.mean(0) for rows in groups.values()], axis=0)
            groups.update({name: rows - centre for name, rows in groups.items()})
    centres, val_centres = (np.array([rows[::2].mean(0) for rows in groups.values()]) for groups in (known, asked))
    forth = nearest(val_centres, centres)[1][:, 0]
    back = nearest(centres, val_centres)[1][:, 0]
    names = list(known)
    pairs = {name: names[forth[at]] for at, name in enumerate(asked) if back[forth[at]] == at and name in known}
    scores = {name: _z_score(asked[name], known[name], known[like]) for name, like in pairs.items() if like != name}
    if len(scores) < 2:  # a renumbering moves at least two classes
        return {}
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    pooled = sum(scores.values()) / (2 * len(scores)) ** 0.5  # a training class serves in up to two scores
    if max(pooled, scores[ranked[1]]) < Z:
        return {}
    return {name: pairs[name] for name in ranked if scores[name] > min(2, scores[ranked[1]] - 1)}


def _whitening(groups: list[np.ndarray]) -> np.ndarray:
    """Damps the directions in which a class varies by itself, such as brightness, as a shrunken discriminant does."""
    variances, directions = np.linalg.eigh(np.cov(np.concatenate([rows - rows.mean(0) for rows in groups]).T))
    return np.asarray(directions / np.sqrt(np.abs(variances) + variances.mean() + 1e-12), np.float32)


def _z_score(samples: np.ndarray, own: np.ndarray, other: np.ndarray) -> float:
    """By how many standard errors `samples` lie past the midpoint between two training classes, towards `other`."""
    direction = other[::2].mean(0) - own[::2].mean(0)
    held_out = [(rows[1::2] @ direction).astype(float) for rows in (samples, own, other)]
    weights = (1, -0.5, -0.5)
    distance = sum(weight * values.mean() for weight, values in zip(weights, held_out, strict=True))
    spread = max(values.var(ddof=1) for values in held_out)  # the largest, as a few samples may underrate their own
    variance = spread * sum(weight**2 / len(values) for weight, values in zip(weights, held_out, strict=True))
    return float(distance / (np.sqrt(variance) + 1e-12))
