"""The figures that the notebooks show."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import torch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from loaderbench.results.record import Curve, Epoch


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


def show_orders(labels: Mapping[str, torch.Tensor]) -> None:
    """For each order, every sample's class against its place in the epoch."""
    _, grid = plt.subplots(len(labels), figsize=(10, 2.2 * len(labels)), squeeze=False, layout="constrained")
    for axes, (name, epoch) in zip(grid.flat, labels.items(), strict=True):
        axes.plot(epoch, ".", markersize=1)
        axes.set(title=name, ylabel="class")
    grid.flat[-1].set_xlabel("place in the epoch")
    plt.show()


def show_gaps(runs: Mapping[str, Sequence[Epoch]]) -> None:
    """For each run, running train and validation accuracy by epoch, on one scale."""
    _, grid = plt.subplots(1, len(runs), figsize=(11, 3.4), sharey=True, squeeze=False, layout="constrained")
    for axes, (name, epochs) in zip(grid.flat, runs.items(), strict=True):
        numbers = range(1, len(epochs) + 1)
        axes.plot(numbers, [epoch.running_accuracy for epoch in epochs], "o-", label="train, running")
        axes.plot(numbers, [epoch.val_accuracy for epoch in epochs], "o-", label="validation")
        axes.set(title=name, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    grid.flat[0].yaxis.set_major_formatter(PercentFormatter(1.0))
    grid.flat[0].legend()
    plt.show()


def show_panels(panels: Mapping[str, Sequence[Curve]], levels: Sequence[float] = ()) -> None:
    """Each group of curves under its title, side by side. `levels` are dotted across the last panel."""
    if not all(panels.values()):
        return
    _, grid = plt.subplots(1, len(panels), figsize=(11, 3.8), layout="constrained", squeeze=False)
    for axes, (title, curves) in zip(grid.flat, panels.items(), strict=True):
        for curve in curves:
            axes.plot(curve.x, curve.y, marker="o", label=curve.name)
        axes.set(title=title, xlabel=curves[0].axis)
        if curves[0].percent:
            axes.yaxis.set_major_formatter(PercentFormatter(1.0))
        if len(curves) > 1:
            axes.legend(fontsize=8)
    for level in levels:
        axes.axhline(level, color="gray", linestyle=":")
    plt.show()
