"""Evaluating a model: its step, the fixed samples that it sees, and shards that may be uneven."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn
from torch.utils.data import DataLoader, Subset

from loaderbench.arguments import whole_number
from loaderbench.data.arrays import ArrayDataset
from loaderbench.data.spread import spread_indices
from loaderbench.parallel.collectives import own_share
from loaderbench.training.placement import Placement


def evaluation_step(model: nn.Module, place: Placement, mirror: bool = False) -> Callable[..., tuple[Tensor, Tensor]]:
    """An image classifier's ignite process function. With `mirror`, the logits of the flipped image are added."""

    @torch.no_grad()
    def step(engine: Engine, batch: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        model.eval()
        images, labels = place.batch(batch)
        with place.autocast():
            logits = model(images).float()
            return logits + model(images.flip(3)) if mirror else logits, labels

    return step


def evaluated(evaluator: Engine, batches: Any) -> dict[str, Any]:
    """The evaluator's metrics over all ranks' batches.

    ignite refuses to run on no batch, but the other ranks wait for this one's counts, so its epoch is an empty one.
    """
    if len(batches):
        return evaluator.run(batches).metrics
    evaluator.fire_event(Events.EPOCH_STARTED)
    evaluator.fire_event(Events.EPOCH_COMPLETED)
    return evaluator.state.metrics


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Afterwards each module is in the mode that it had."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training


def fixed_sample(train: Any, transform: Any, images: int, batch_size: int) -> list[Any]:
    """Batches of the same training images for every loader and seed, made by torchvision with the validation transform.

    Running accuracy is taken on augmented images while the weights move, so only this compares with validation.
    On several ranks, each gets its shard.
    """
    plain = copy.copy(train)
    plain.transform = transform
    return list(DataLoader(Subset(plain, own_share(spread_indices(len(plain), images))), batch_size))


def fixed_subset(dataset: Any, images: int | None) -> Any:
    """The same random `images` samples for every seed, of a dataset that has no transform yet. None keeps all."""
    if images is None or whole_number("A subset's size", images, otherwise="None for all") >= len(dataset):
        return dataset
    pictures, labels = zip(*(dataset[index] for index in spread_indices(len(dataset), images)), strict=True)
    return ArrayDataset(np.stack(pictures), labels, classes=dataset.classes)
