"""A transform of the whole batch. MixUp, CutMix and a RandomChoice of them are fused."""

import math
import random
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torchvision.transforms import v2

from loaderbench.jit.compiler import compiled
from loaderbench.jit.simd import address_of, copy_bytes
from loaderbench.jit.work_queue import END, FIRST, Part, parallel, settle, thread_count, whole
from loaderbench.torch_internals import finds_labels_by_default
from loaderbench.transforms.library_code import untouched


@dataclass(frozen=True)
class Mix:
    options: list[Any]
    weights: list[float]

    @classmethod
    def of(cls, transform: Any) -> "Mix | None":
        options = transform.transforms if type(transform) is v2.RandomChoice and untouched(transform) else [transform]
        plain = all(
            type(option) in (v2.MixUp, v2.CutMix) and untouched(option) and finds_labels_by_default(option)
            for option in options
        )
        return cls(list(options), getattr(transform, "p", [1.0])) if plain else None

    def takes(self, batch: Any) -> bool:
        """Whether this is float32 images with class numbers in range. torchvision handles, or rejects, the rest."""
        if type(batch) is not list or [type(field) is torch.Tensor and field.is_cpu for field in batch] != [True, True]:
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
        """Mix each image with the one before it, in place.

        The batch is cut into runs of equal length, one a thread. Going backwards, a run needs only a copy of the image
        that comes before it: `befores` holds these, and a `Part` counts runs.
        """
        pixels, classes = images.numpy(), labels.numpy()
        option, share, box = self.draw(seed, *pixels.shape[2:])
        flat, length = pixels.reshape(len(pixels), -1), -(-len(pixels) // thread_count())
        settle()
        befores = flat.take(range(-1, len(pixels) - 1, length), 0)
        part = whole(len(befores), pixels.nbytes)
        if box is None:
            _mix_up(part, flat, befores, length, share)
        else:
            _cut_mix(part, pixels, befores, length, *box)
        return [images, soft_labels(classes, option.num_classes, share)]


def soft_labels(classes: np.ndarray, count: int, share: float) -> torch.Tensor:
    """`share` for each sample's own class, and the rest for that of the sample before it."""
    soft = np.zeros((len(classes), count), np.float32)
    _mix_labels(classes, soft, share)
    return torch.from_numpy(soft)


@compiled
def _mix(image: Any, before: Any, own: Any, other: Any) -> None:
    """A function of its own: inside the loop over images, the compiler sees overlap and does not vectorise."""
    for k in range(len(image)):
        image[k] = before[k] * other + image[k] * own


@parallel
def _mix_up(part: Part, images: Any, befores: Any, length: int, share: float) -> None:
    """Keep `share` of each image. Images are N x elements."""
    for i in range(min(part[END] * length, len(images)) - 1, part[FIRST] * length - 1, -1):
        before = images[i - 1] if i % length else befores[i // length]
        _mix(images[i], before, np.float32(share), np.float32(1.0 - share))


@compiled
def _mix_labels(classes: Any, soft: Any, share: float) -> None:
    """Give `share` of each row of zeros to its own class, and the rest to that of the row before."""
    for i in range(len(classes)):
        soft[i, classes[i - 1]] = 1 - share
        soft[i, classes[i]] += np.float32(share)


@parallel
def _cut_mix(part: Part, images: Any, befores: Any, length: int, top: int, left: int, bottom: int, right: int) -> None:
    """Take one box from the image before. Images are contiguous."""
    count, channels, height, width = images.shape
    size = channels * height * width * images.itemsize
    for i in range(min(part[END] * length, count) - 1, part[FIRST] * length - 1, -1):
        image = address_of(images) + i * size
        before = image - size if i % length else address_of(befores) + i // length * size
        for c in range(channels):
            for y in range(top, bottom):
                at = ((c * height + y) * width + left) * images.itemsize
                copy_bytes(before + at, image + at, (right - left) * images.itemsize)
