"""Splits that number their classes differently: by their names, by their range, or by what the samples look like."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from loaderbench.diagnosis.chance import Z
from loaderbench.diagnosis.finding import Finding
from loaderbench.diagnosis.rewiring import parts_of
from loaderbench.diagnosis.sample_statistics import Survey, nearest
from loaderbench.diagnosis.split import Split, unaugmented

_FEWEST = 10  # samples of a class, in each split
_REMEDY = "Build one mapping from class names to numbers, from the training split, and use it for both splits."


def check_labels(train: Split, val: Split, same_scale: bool) -> Iterator[Finding]:
    if train.fed.labels is None or val.fed.labels is None:
        return
    finding = _by_names(train, val) or _by_range(train.fed.labels, val.fed.labels)
    if finding is None and same_scale:
        finding = _by_looks(*unaugmented(train, val))
    elif finding is None:
        train.notes.append("The classes' looks were not compared, since the splits differ in scale.")
    if finding:
        yield finding


def _numbers(split: Split) -> dict[str, int]:
    """Each class name's number, if the dataset has names and the labels that it gives bear them out."""
    part, *others = parts_of(split.feed.dataset)
    names = getattr(part, "classes", None)
    numbers = getattr(part, "class_to_idx", None)
    if numbers is None and isinstance(names, list | tuple):
        numbers = {str(name): number for number, name in enumerate(names)}
    if others or not isinstance(numbers, dict) or getattr(part, "target_transform", None) is not None:
        return {}
    labels: Any = split.fed.labels
    return numbers if set(labels.tolist()) <= set(numbers.values()) else {}


def _by_names(train: Split, val: Split) -> Finding | None:
    one, other = _numbers(train), _numbers(val)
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
    (one, counts), (other, val_counts) = np.unique(train, return_counts=True), np.unique(val, return_counts=True)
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


def _groups(survey: Survey) -> dict[Any, np.ndarray]:
    labels: Any = survey.labels
    if labels is None:
        return {}
    rows = np.random.default_rng(0).permutation(np.unique(np.array(survey.digests, np.uint64), return_index=True)[1])
    names, counts = np.unique(labels[rows], return_counts=True)
    small = survey.middles.reshape(len(survey), -1)
    return {name: small[rows[labels[rows] == name]] for name in names[counts >= _FEWEST].tolist()}


def _by_looks(train: Survey, val: Survey) -> Finding | None:
    if not (moved := look_alikes(train, val)):
        return None
    shown = ", ".join(f"{name!r} like {like!r}" for name, like in list(moved.items())[:4])
    return Finding(
        "label-mismatch",
        f"{len(moved)} validation classes look like other classes of training, and unlike their own: {shown}.",
        _REMEDY,
        {"looks_like": {str(name): like for name, like in moved.items()}},
    )


def look_alikes(train: Survey, val: Survey) -> dict[Any, Any]:
    """Half of the samples pair each validation class with its look-alike in training, and the other half test that."""
    known, asked = _groups(train), _groups(val)
    if min(len(known), len(asked)) < 2 or train.images != val.images:
        return {}
    whitening = _whitening([rows[::2] for rows in known.values()])
    known, asked = ({name: rows @ whitening for name, rows in groups.items()} for groups in (known, asked))
    if known.keys() == asked.keys():  # remove what augmentation does to all classes alike
        for groups in (known, asked):
            centre = np.mean([rows.mean(0) for rows in groups.values()], axis=0)
            groups.update({name: rows - centre for name, rows in groups.items()})
    centres, val_centres = (np.array([rows[::2].mean(0) for rows in groups.values()]) for groups in (known, asked))
    forth, back = nearest(val_centres, centres)[1][:, 0], nearest(centres, val_centres)[1][:, 0]
    names = list(known)
    pairs = {name: names[forth[at]] for at, name in enumerate(asked) if back[forth[at]] == at and name in known}
    scores = {name: _lean(asked[name], known[name], known[like]) for name, like in pairs.items() if like != name}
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


def _lean(samples: np.ndarray, own: np.ndarray, other: np.ndarray) -> float:
    """By how many standard errors `samples` lie past the midpoint between two training classes, towards `other`."""
    direction = other[::2].mean(0) - own[::2].mean(0)
    held_out = [(rows[1::2] @ direction).astype(float) for rows in (samples, own, other)]
    weights = (1, -0.5, -0.5)
    lean = sum(weight * values.mean() for weight, values in zip(weights, held_out, strict=True))
    spread = max(values.var(ddof=1) for values in held_out)  # the largest, as a few samples may underrate their own
    variance = spread * sum(weight**2 / len(values) for weight, values in zip(weights, held_out, strict=True))
    return float(lean / (np.sqrt(variance) + 1e-12))
