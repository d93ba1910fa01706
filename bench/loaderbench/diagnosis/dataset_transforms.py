"""Copying a dataset with other transforms. The original is never changed."""

import copy
from collections.abc import Callable
from typing import Any

from torch.utils.data import ConcatDataset, Dataset

Change = Callable[[Any], Any]
_NAMES = ("transform", "transforms")


def map_transforms(
    dataset: Any, change: Change, whole: Change = lambda transform: transform, targets: bool = False
) -> Any:
    """A shallow copy in which each step of each transform is `change(step)`, and then the transform `whole(it)`."""
    if not hasattr(dataset, "__dict__"):
        return dataset
    clone = object.__new__(type(dataset))
    for name, value in vars(dataset).items():
        if isinstance(value, Dataset) and value is not dataset:
            value = map_transforms(value, change, whole, targets)
        elif name == "datasets" and isinstance(dataset, ConcatDataset):
            value = [map_transforms(part, change, whole, targets) for part in value]
        elif name == "target_transform":
            value = _changed(value, change) if targets and value is not None else value
        elif callable(value) and (name in _NAMES or _is_compose(value)):
            value = whole(_changed(value, change))
        vars(clone)[name] = value
    return clone


def _is_compose(transform: Any) -> bool:
    return type(transform).__name__ == "Compose" and type(transform).__module__.startswith("torchvision.")


def _changed(transform: Any, change: Change) -> Any:
    if not _is_compose(transform):
        return change(transform)
    clone = copy.copy(transform)
    clone.transforms = [_changed(step, change) for step in transform.transforms]
    return clone


def unchanged(*args: Any, **kwargs: Any) -> Any:
    """A step that does nothing, however it is called."""
    return kwargs or (args[0] if len(args) == 1 else args)


def step_name(step: Any) -> str:
    return str(getattr(step, "__name__", type(step).__name__))
