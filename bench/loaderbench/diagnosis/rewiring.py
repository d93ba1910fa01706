"""Looking through a dataset's wrappers, and copying it with other transforms. The original is never changed."""

import copy
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Dataset, Subset

Change = Callable[[Any], Any]
_NAMES = ("transform", "transforms")


def rewired(dataset: Any, change: Change, whole: Change = lambda transform: transform, targets: bool = False) -> Any:
    """A shallow copy in which each step of each transform is `change(step)`, and then the transform `whole(it)`."""
    if not hasattr(dataset, "__dict__"):
        return dataset
    twin = object.__new__(type(dataset))
    for name, value in vars(dataset).items():
        if isinstance(value, Dataset) and value is not dataset:
            value = rewired(value, change, whole, targets)
        elif name == "datasets" and isinstance(dataset, ConcatDataset):
            value = [rewired(part, change, whole, targets) for part in value]
        elif name == "target_transform":
            value = _changed(value, change) if targets and value is not None else value
        elif callable(value) and (name in _NAMES or _is_compose(value)):
            value = whole(_changed(value, change))
        vars(twin)[name] = value
    return twin


def _is_compose(transform: Any) -> bool:
    return type(transform).__name__ == "Compose" and type(transform).__module__.startswith("torchvision.")


def _changed(transform: Any, change: Change) -> Any:
    if not _is_compose(transform):
        return change(transform)
    twin = copy.copy(transform)
    twin.transforms = [_changed(step, change) for step in transform.transforms]
    return twin


def unchanged(*args: Any, **kwargs: Any) -> Any:
    """A step that does nothing, however it is called."""
    return kwargs or (args[0] if len(args) == 1 else args)


def step_name(step: Any) -> str:
    return str(getattr(step, "__name__", type(step).__name__))


def parts_of(dataset: Any) -> Iterator[Any]:
    """The datasets under any Subsets and ConcatDatasets."""
    if _only(dataset, Subset) or _only(dataset, ConcatDataset):
        for part in [dataset.dataset] if isinstance(dataset, Subset) else dataset.datasets:
            yield from parts_of(part)
    else:
        yield dataset


def _only(dataset: Any, kind: Any) -> bool:
    """Whether it is of that class, and reads its samples as that class does."""
    return isinstance(dataset, kind) and type(dataset).__getitem__ is kind.__getitem__


def origins(dataset: Any, indices: np.ndarray) -> list[Hashable]:
    """Where each sample is stored, in any order: its file, or else its innermost dataset and its row there."""
    if _only(dataset, Subset):
        return origins(dataset.dataset, np.asarray(dataset.indices)[indices])
    if _only(dataset, ConcatDataset):
        ends = dataset.cumulative_sizes
        spans = zip(dataset.datasets, [0, *ends], ends, strict=False)
        return [key for part, a, b in spans for key in origins(part, indices[(indices >= a) & (indices < b)] - a)]
    if any(kind.__name__ == "DatasetFolder" for kind in type(dataset).__mro__) and len(dataset.samples) == len(dataset):
        return [dataset.samples[row][0] for row in indices.tolist()]
    return [(id(dataset), row) for row in indices.tolist()]
