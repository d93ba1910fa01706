"""Judging an embedding, and drawing it."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import torch
from scipy.stats import mannwhitneyu
from torch import Tensor

MOST_POINTS, COLOURS = 3000, 10


def pair_auc(distances: Tensor, matching: Tensor) -> float:
    """The chance that a matching pair is nearer than one that does not match; a tie counts half."""
    near, far = distances[matching].numpy(), distances[~matching].numpy()
    if not (len(near) and len(far)):
        raise ValueError("The pairs are all of one kind, so they have no AUC. Use more validation images.")
    return float(mannwhitneyu(far, near, method="asymptotic").statistic) / (len(near) * len(far))


def show_embedding(points: Tensor, labels: Tensor, classes: Sequence[str], distances: Tensor, matching: Tensor) -> None:
    """The first two principal components by class, beside the distances of the two kinds of pair."""
    centred = points - points.mean(0)
    step = len(points) // MOST_POINTS + 1
    plane, labels = (centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:2].T)[::step], labels[::step]
    _, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), width_ratios=(3, 2), layout="constrained")
    dots = left.scatter(*plane.T, c=labels % COLOURS, cmap="tab10", vmin=0, vmax=COLOURS - 1, s=8, linewidths=0)
    if len(classes) <= COLOURS:
        names = [classes[label][:18] for label in labels.unique().tolist()]
        for text in left.legend(dots.legend_elements(num=None)[0], names, ncols=2, fontsize=8).get_texts():
            text.set_parse_math(False)
    left.set(xlabel="first principal component", ylabel="second principal component")
    bins = np.histogram_bin_edges(distances, 40).tolist()
    right.hist(distances[matching].numpy(), bins, alpha=0.6, label="same class")
    right.hist(distances[~matching].numpy(), bins, alpha=0.6, label="different classes")
    right.set(xlabel="distance", ylabel="pairs")
    right.legend()
    plt.show()
