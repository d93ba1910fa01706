"""A loader that lives on the device and uses only torch operations, as CIFAR speed runs such as airbench do.

The set is normalised, padded and mirrored once. One gather then shuffles, crops and flips a whole epoch, and a batch
is a slice of that.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from loaderbench.contenders.contender import Batches, Contender, EpochLoader, Job, UnsupportedError
from loaderbench.contenders.steps import kind, refuse_other_transforms, split_scaling, unsupported
from loaderbench.data.arrays import ArrayDataset

_SLAB_BYTES = 2**30  # of results that are made at once: all of CIFAR-10
_TRIES = 10  # torchvision's, for a box that fits
_PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect"}


class PlainTorch(Contender):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        if not isinstance(job.dataset, ArrayDataset) or job.dataset.extras:
            raise UnsupportedError("It is entered for an array of images with labels only.")
        refuse_other_transforms(job)
        _Recipe(job.dataset.transform)
        self.notes.append("Keeps the set on the device in float32, padded and mirrored, and never looks at it again.")

    def worker_counts(self) -> list[int]:
        return [0]

    def loader(self, workers: int) -> Batches:
        job, recipe = self.job, _Recipe(self.job.dataset.transform)
        windows = recipe.windows(torch.tensor(job.dataset.data, device=job.device), job.channels_last)
        labels = torch.tensor(job.dataset.targets, dtype=torch.int64, device=job.device)
        generator = torch.Generator(job.device).manual_seed(job.seed)
        slab = max(_SLAB_BYTES // (windows[0, 0, 0].nbytes * job.batch_size), 1) * job.batch_size

        def uniform(*shape: int) -> Tensor:
            return torch.rand(shape, generator=generator, device=job.device)

        def epoch(number: int) -> Iterator[Any]:
            if job.shuffle:
                order = torch.randperm(len(labels), generator=generator, device=job.device)
            else:
                order = torch.arange(len(labels), device=job.device)
            for rows in order[: job.batches * job.batch_size].split(slab) if job.batches else ():
                flips, down, across = uniform(3, len(rows))
                mirrored = rows + len(labels) * (flips < recipe.flip)
                images = windows[mirrored, _below(windows.shape[1], down), _below(windows.shape[2], across)]
                images = images.permute(0, 3, 1, 2) if job.channels_last else images
                if recipe.erasing is not None:
                    _erase(images, recipe.erasing, uniform(2 * _TRIES + 3, len(rows)))
                yield from zip(images.split(job.batch_size), labels[rows].split(job.batch_size), strict=True)

        return EpochLoader(epoch, job.batches)


class _Recipe:
    """A horizontal flip, a random crop from even padding, a scaling and an erasing."""

    def __init__(self, transform: Any) -> None:
        before, scaling, after = split_scaling(transform)
        if scaling is None:
            raise UnsupportedError("Only a float32 output can be matched.")
        self.scaling, self.flip = scaling, 0.0
        self.crop: Any = None
        self.erasing: Any = None
        for step in before:
            if kind(step) == "RandomHorizontalFlip" and not self.flip:
                self.flip = step.p
            elif kind(step) == "RandomCrop" and self.crop is None:
                uneven = len(set(torch.tensor(step.padding or 0).view(-1).tolist())) > 1
                if uneven or step.pad_if_needed or step.padding_mode not in _PAD_MODES or isinstance(step.fill, dict):
                    raise unsupported(step, "with this padding")
                self.crop = step
            else:
                raise unsupported(step)
        for step in after:
            if kind(step) != "RandomErasing" or self.erasing or step.value is None or isinstance(step.value, str):
                raise unsupported(step)
            self.erasing = step

    def windows(self, pixels: Tensor, channels_last: bool) -> Tensor:
        """A view of every crop: image (the mirrored ones follow), top, left, and then its pixels in their layout."""
        images = pixels.view(*pixels.shape[:3], -1).permute(0, 3, 1, 2).float()
        height, width = images.shape[2:] if self.crop is None else self.crop.size
        if self.crop is not None and self.crop.padding:
            sides, mode = [int(torch.tensor(self.crop.padding).max())] * 4, _PAD_MODES[self.crop.padding_mode]
            fill = _by_channel(self.crop.fill or 0, images)
            images = pad(images - fill, sides, mode).add_(fill)
        images = images.sub_(_by_channel(self.scaling.mean, images)).div_(_by_channel(self.scaling.std, images))
        images = torch.cat([images, images.flip(3)]) if self.flip else images
        images = images.contiguous(memory_format=torch.channels_last if channels_last else torch.contiguous_format)
        crops = images.unfold(2, height, 1).unfold(3, width, 1)
        return crops.permute(0, 2, 3, 4, 5, 1) if channels_last else crops.permute(0, 2, 3, 1, 4, 5)


def _by_channel(values: Any, images: Tensor) -> Tensor:
    return images.new_tensor(values).view(-1, 1, 1)


def _below(count: Any, uniform: Tensor) -> Tensor:
    return (uniform.double() * count).long()


def _erase(images: Tensor, erasing: Any, uniform: Tensor) -> None:
    height, width = images.shape[2:]
    (least, most), (narrowest, widest) = erasing.scale, map(math.log, erasing.ratio)
    area = height * width * (least + (most - least) * uniform[:_TRIES])
    aspect = torch.exp(narrowest + (widest - narrowest) * uniform[_TRIES:-3])
    tall, wide = (area * aspect).sqrt().round(), (area / aspect).sqrt().round()
    found, first = ((tall < height) & (wide < width)).byte().max(0, keepdim=True)
    tall, wide = tall.gather(0, first) * found * (uniform[-3] < erasing.p), wide.gather(0, first)
    y, x = (
        torch.arange(side, device=images.device) - _below(side - length + 1, chance).T
        for side, length, chance in ((height, tall, uniform[-2]), (width, wide, uniform[-1]))
    )
    box = ((y >= 0) & (y < tall.T))[:, None, :, None] & ((x >= 0) & (x < wide.T))[:, None, None]
    values = erasing.value if isinstance(erasing.value, list | tuple) else [erasing.value]
    for planes, value in zip(images.chunk(len(values), 1), values, strict=True):
        planes.masked_fill_(box, value)
