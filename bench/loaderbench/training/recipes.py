"""The default way to train on each dataset."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from loaderbench.arguments import whole_number

# Mirroring changes the meaning of digits and letters, so it is a default only for data known to be neither.
_MIRRORABLE_NAMES = ("cifar", "fashion")
_MIRRORABLE_CLASSES = {"airplane", "aquarium_fish", "Ankle boot"}


@dataclass(frozen=True)
class Recipe:
    augmentation: str = "crop"
    model: str = "lenet"
    optimizer: str = "sgd"
    learning_rate: float = 0.05
    schedule: str = "triangle"
    epochs: int = 5
    batch_size: int = 128

    def __post_init__(self) -> None:
        whole_number("epochs", self.epochs)
        whole_number("batch_size", self.batch_size)
        if not isinstance(self.learning_rate, int | float) or not 0 <= self.learning_rate < math.inf:
            raise ValueError(f"learning_rate is {self.learning_rate!r}. Give a number such as 0.05.")


def recipe_for(data: str | Path, classes: Sequence[str], **choices: Any) -> Recipe:
    """The recipe that fits a dataset, with each of `choices` that is not None in place of its default."""
    if len(classes) < 2:
        raise ValueError(f"data is {data}, whose labels are not two or more classes. Give whole numbers from 0.")
    name = Path(data).name.lower()
    mirrorable = any(known in name for known in _MIRRORABLE_NAMES) or not _MIRRORABLE_CLASSES.isdisjoint(classes)
    chosen = {key: value for key, value in choices.items() if value is not None}
    default = Recipe(
        augmentation="flip-crop" if mirrorable else "crop",
        model="resnet-small" if len(classes) > 20 else "lenet",
    )
    recipe = replace(default, **chosen)
    if "learning_rate" in chosen:
        return recipe
    sgd_rate = 0.05 if recipe.model == "lenet" else 0.1  # without batch norm, LeNet can diverge at 0.1
    return replace(recipe, learning_rate=sgd_rate if recipe.optimizer == "sgd" else 0.003)
