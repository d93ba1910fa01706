"""A transform of the whole batch. MixUp, CutMix and a RandomChoice of them are fused."""

import math
import random
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torchvision.transforms import v2

from loaderbench.jit.work_queue import seats, settle, whole
from loaderbench.transforms.kernels.mix import cut_mix, mix_labels, mix_up
from loaderbench.transforms.library_code import untouched

_DEFAULT_LABELS = v2.MixUp()._labels_getter


@dataclass(frozen=True)
class Mix:
    options: list[Any]
    weights: list[float]

    @classmethod
    def of(cls, transform: Any) -> "Mix | None":
        options = transform.transforms if type(transform) is v2.RandomChoice and untouched(transform) else [transform]
        plain = all(
            type(option) in (v2.MixUp, v2.CutMix) and untouched(option) and option._labels_getter is _DEFAULT_LABELS
            for option in options
        )
        return cls(list(options), getattr(transform, "p", [1.0])) if plain else None

    def takes(self, batch: Any) -> bool:
        """Whether this is float32 images with class numbers in range. torchvision handles, or rejects, the rest."""
        if (
            type(batch) is not list
            or len(batch) != 2
            or not all(type(field) is torch.Tensor and field.is_cpu for field in batch)
        ):
            return False
        images, labels = batch
        if images.dtype != torch.float32 or images.ndim != 4 or not images.is_contiguous() or images.requires_grad:
            return False
        classes = min(option.num_classes or 0 for option in self.options)
        return labels.dtype == torch.int64 and labels.ndim == 1 and labels.numpy().view(np.uint64).max() < classes

    def draw(self, seed: int, height: int, width: int) -> tuple[Any, float, tuple[int, int, int, int] | None]:
        """The transform, the share that each image keeps, and CutMix's box (top, left, bottom, right)."""
        chance = random.Random(seed)
        (option,) = chance.choices(self.options, self.weights)
        share = chance.betavariate(option.alpha, option.alpha)
        if type(option) is v2.MixUp:
            return option, share, None
        y, x, reach = chance.randrange(height), chance.randrange(width), 0.5 * math.sqrt(1 - share)
        top, bottom = max(y - int(reach * height), 0), min(y + int(reach * height), height)
        left, right = max(x - int(reach * width), 0), min(x + int(reach * width), width)
        return option, 1 - (bottom - top) * (right - left) / (height * width), (top, left, bottom, right)

    def apply(self, images: torch.Tensor, labels: torch.Tensor, seed: int) -> list[torch.Tensor]:
        """Mix `images` in place."""
        pixels, classes = images.numpy(), labels.numpy()
        option, share, box = self.draw(seed, *pixels.shape[2:])
        flat, length = pixels.reshape(len(pixels), -1), -(-len(pixels) // seats())
        settle()
        befores = flat.take(range(-1, len(pixels) - 1, length), 0)
        part = whole(len(befores), pixels.nbytes)
        if box is None:
            mix_up(part, flat, befores, length, share)
        else:
            cut_mix(part, pixels, befores, length, *box)
        return [images, soft_labels(classes, option.num_classes, share)]


def soft_labels(classes: np.ndarray, count: int, share: float) -> torch.Tensor:
    """`share` for each sample's own class, and the rest for that of the sample before it."""
    soft = np.zeros((len(classes), count), np.float32)
    mix_labels(classes, soft, share)
    return torch.from_numpy(soft)
