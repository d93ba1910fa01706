"""The figures that set several orders of one dataset side by side."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
from matplotlib.ticker import MaxNLocator, PercentFormatter
from torch import Tensor

from loaderbench.results.record import Epoch


def show_orders(labels: Mapping[str, Tensor]) -> None:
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
