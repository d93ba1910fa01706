"""The `transforms` study: every transform at each image and batch size, tensors, and larger datasets."""

import mmap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch.utils.data import TensorDataset

from loaderbench.contenders.contender import Job
from loaderbench.contenders.prepared import prepared
from loaderbench.data.arrays import ArrayDataset
from loaderbench.data.fingerprint import digest_of, fingerprint
from loaderbench.data.opening import open_dataset
from loaderbench.measuring.alone import Effort
from loaderbench.measuring.operations import BATCH_TRANSFORMS, TRANSFORMS
from loaderbench.measuring.workload import Workload
from loaderbench.training.augmentations import spread_indices

CIFAR_SIDE, CIFAR_BATCH, CIFAR_RECIPE = 32, 128, "recipe flip-crop"
DISTINCT_IMAGES = 2000
FEWEST_BATCHES = 18  # room in one epoch for the longest warm-up and the windows after it


@dataclass
class ArrayStudy:
    """The images of `data` in RGB, resized to each side and repeated to the bytes of `images` at 32 pixels."""

    data: str
    images: int
    sizes: Sequence[int]
    batch_sizes: Sequence[int]
    seed: int

    def __post_init__(self) -> None:
        self._held: tuple[tuple[int, int], ArrayDataset] | None = None

    def workloads(self, window: float) -> list[Workload]:
        brief = Effort(window, windows=2, epochs=0, memory=0, first_batch=False)
        whole = replace(brief, epochs=1, least=window * 50, longest_epoch=window * 250, memory=window * 150)
        grid = [
            Workload(f"{name}, {side} px, batch {batch}", partial(self._transformed, name, side, batch), brief)
            for side in self.sizes
            for name in TRANSFORMS
            for batch in self.batch_sizes
        ]
        tensors = [Workload(f"TensorDataset, batch {n}", partial(self._tensors, n), brief) for n in self.batch_sizes]
        scales = [
            Workload("scale 1x", partial(self._scaled, 1), whole),
            Workload("scale 10x", partial(self._scaled, 10), whole),
            Workload("scale 10x, memory-mapped", partial(self._mapped, 10), whole),
        ]
        return grid + tensors + scales

    @cached_property
    def _source(self) -> tuple[list, np.ndarray, str]:
        dataset = open_dataset(self.data)
        images, labels = zip(*(dataset[at] for at in spread_indices(len(dataset), DISTINCT_IMAGES)), strict=True)
        return [image.convert("RGB") for image in images], np.array(labels), fingerprint(self.data)

    def _dataset(self, side: int, count: int) -> ArrayDataset:
        if self._held is None or self._held[0] != (side, count):
            self._held = None
            images, labels, _ = self._source
            pixels = np.stack([image.resize((side, side)) for image in images])
            repeats = np.arange(count) % len(images)
            self._held = (side, count), ArrayDataset(pixels[repeats], labels[repeats])
        return self._held[1]

    def _job(self, name: str, side: int, batch_size: int, count: int) -> Job:
        plain = self._dataset(side, count)
        mix = BATCH_TRANSFORMS.get(name)
        return Job(
            ArrayDataset(plain.data, plain.targets, transform=TRANSFORMS[name](side)),
            batch_size,
            shuffle=True,
            drop_last=True,
            seed=self.seed,
            batch_transform=mix and mix(len(plain.classes)),
            content=digest_of([self._source[2], DISTINCT_IMAGES, side, count]),
        )

    def _transformed(self, name: str, side: int, batch_size: int) -> Job:
        count = max(self.images * CIFAR_SIDE**2 // side**2, FEWEST_BATCHES * max(self.batch_sizes))
        return self._job(name, side, batch_size, count)

    def _scaled(self, times: int) -> Job:
        return self._job(CIFAR_RECIPE, CIFAR_SIDE, min(CIFAR_BATCH, self.images), self.images * times)

    def _mapped(self, times: int) -> Job:
        job = self._scaled(times)
        stored = prepared(job, "images.npy", (), lambda path: np.save(path, job.dataset.data)).path
        assert stored is not None
        self._held = None
        mapped = ArrayDataset(np.load(stored, mmap_mode="r"), job.dataset.targets, transform=job.dataset.transform)
        mapped.data.reshape(-1)[
            :: mmap.PAGESIZE
        ].max()  # as from a second epoch on, which FFCV's mapping is granted too
        return replace(job, dataset=mapped)

    def _tensors(self, batch_size: int) -> Job:
        """Rows of 20 numbers, twice as many as the images."""
        rows, generator = max(2 * self.images, batch_size), torch.Generator().manual_seed(0)
        tensors = torch.randn(rows, 20, generator=generator), torch.randint(10, (rows,), generator=generator)
        return Job(TensorDataset(*tensors), batch_size, shuffle=True, drop_last=True, seed=self.seed)
