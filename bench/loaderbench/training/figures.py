"""The figures that the notebooks show."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import torch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from loaderbench.results.record import Epoch


def show_batch(
    batch: Sequence[torch.Tensor], classes: Sequence[str], mean: Sequence[float], std: Sequence[float]
) -> None:
    """The first images of a normalised batch, under their labels."""
    images, labels = (tensor[:16].cpu() for tensor in batch)
    pixels = (images.float().permute(0, 2, 3, 1) * torch.tensor(std) + torch.tensor(mean)).clamp(0, 1)
    _, grid = plt.subplots(2, 8, figsize=(11, 3.4), layout="constrained")
    for axes in grid.flat:
        axes.set_axis_off()
    for axes, image, label in zip(grid.flat, pixels, labels.tolist(), strict=False):
        axes.imshow(image.squeeze(2), cmap="gray", vmin=0, vmax=1)
        axes.set_title(classes[label][:18], fontsize=9, parse_math=False)
    plt.show()


def show_bars(values: Mapping[str, float], label: str, log: bool = False) -> None:
    """One bar for each value, in the order given."""
    _, axes = plt.subplots(figsize=(8, 0.8 + 0.28 * len(values)), layout="constrained")
    bars = axes.barh(list(values), list(values.values()), log=log)
    axes.bar_label(bars, [f"{value:,.0f}" if value >= 100 else f"{value:.2f}" for value in values.values()], padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xlabel(label)
    plt.show()


def show_curves(epochs: Sequence[Epoch]) -> None:
    """Loss and accuracy by epoch."""
    _, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
    numbers = range(1, len(epochs) + 1)
    left.plot(numbers, [epoch.loss for epoch in epochs], marker="o")
    left.set_ylabel("training loss")
    for name, label in [
        ("running_accuracy", "train, running"),
        ("train_accuracy", "train, re-evaluated"),
        ("val_accuracy", "validation"),
        ("val_top5", "validation, top 5"),
    ]:
        values = [getattr(epoch, name) for epoch in epochs]
        if any(value is not None for value in values):
            right.plot(numbers, values, marker="o", label=label)
    right.set_ylabel("accuracy")
    right.yaxis.set_major_formatter(PercentFormatter(1.0))
    right.legend()
    for axes in (left, right):
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    plt.show()
