"""Copying a dataset with other transforms. The original is never changed."""

from collections.abc import Callable
from typing import Any

from torch import nn
from torch.utils.data import ConcatDataset, Dataset

from loaderbench.transforms import compose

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
            value = compose.map_steps(value, change) if targets and value is not None else value
        elif callable(value) and (name in _NAMES or _is_compose(value)):
            value = whole(compose.map_steps(value, change))
        vars(clone)[name] = value
    return clone


def _is_compose(value: Any) -> bool:
    """Under another name than `transform`, a Sequential may well be a model."""
    return not isinstance(value, nn.Sequential) and compose.parts(value) is not None


def unchanged(*args: Any, **kwargs: Any) -> Any:
    """A step that does nothing, however it is called."""
    return kwargs or (args[0] if len(args) == 1 else args)


def step_name(step: Any) -> str:
    return str(getattr(step, "__name__", type(step).__name__))
