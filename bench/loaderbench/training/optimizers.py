"""Optimisers and learning-rate schedules, by name."""

import math
from collections.abc import Callable
from functools import partial

from torch import nn, optim
from torch.optim.lr_scheduler import LambdaLR

from loaderbench.training.recipes import Recipe

OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "sgd": partial(optim.SGD, momentum=0.9, weight_decay=5e-4),
    "adam": optim.Adam,
    "adamw": partial(optim.AdamW, weight_decay=0.05),
}

# The share of the full rate, by the share of training that is done.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "triangle": lambda done: min(done / 0.2, (1 - done) / 0.8),
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "step": lambda done: 0.1 ** ((done >= 0.5) + (done >= 0.75)),
    "constant": lambda done: 1.0,
}


def build_optimizer(model: nn.Module, recipe: Recipe, epoch_length: int) -> tuple[optim.Optimizer, LambdaLR]:
    """The recipe's optimiser, and its schedule, which takes a step after every batch."""
    for name, known in [("optimizer", list(OPTIMIZERS)), ("schedule", list(SCHEDULES))]:
        if (value := getattr(recipe, name)) not in known:
            raise ValueError(f"{name} is {value!r}. Choose from {', '.join(known)}.")
    optimizer = OPTIMIZERS[recipe.optimizer](model.parameters(), lr=recipe.learning_rate)
    shape, steps = SCHEDULES[recipe.schedule], recipe.epochs * epoch_length
    # Taken at the middle of each step, so that neither the first nor the last has a rate of zero.
    return optimizer, LambdaLR(optimizer, lambda step: shape((min(step, steps - 1) + 0.5) / steps))
