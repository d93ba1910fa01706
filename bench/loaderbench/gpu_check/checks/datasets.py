"""Small generated datasets, and the path by which each reaches a GPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset
from torchvision import transforms as T
from torchvision.transforms import v2

from loaderbench.data.arrays import ArrayDataset
from loaderbench.gpu_check.paths import AS_UINT8, FINISHED, RESIDENT_ARRAY, RESIDENT_TENSORS
from loaderbench.loading.loader import TensorizedLoader

SAMPLES = 40


def _dimmed(image: Tensor) -> Tensor:
    return image * torch.rand(())


SHIFTED = T.Compose([T.RandomHorizontalFlip(), T.RandomCrop(20, padding=4), T.ToTensor()])
ERASED = T.Compose([SHIFTED, T.Normalize([0.5], [0.25]), T.RandomErasing(value="random")])
JITTERED = T.Compose([T.ColorJitter(0.4), ERASED])
FLIPPED = T.Compose([T.RandomVerticalFlip(), T.ToTensor()])
LATE_CROP = T.Compose([T.ToTensor(), T.Normalize([0.5], [0.5]), T.RandomCrop(20, padding=4)])
OWN = T.Compose([SHIFTED, _dimmed])
MIX = v2.RandomChoice([v2.MixUp(num_classes=SAMPLES), v2.CutMix(num_classes=SAMPLES)])


def images(transform: Any = SHIFTED, *extras: np.ndarray, count: int = SAMPLES, **options: Any) -> ArrayDataset:
    """Each image's label is its index."""
    pixels = np.random.default_rng(count).integers(0, 256, (count, 20, 20, 3), np.uint8)
    return ArrayDataset(pixels, np.arange(count), *extras, transform=transform, **options)


def tensors(seed: int = 0) -> TensorDataset:
    values = torch.rand(SAMPLES, 4, 5, 3, generator=torch.Generator().manual_seed(seed)).permute(0, 3, 1, 2)
    return TensorDataset(values, torch.arange(SAMPLES), values[:, 0, 0].bfloat16(), values[:, 0, 0, 0] > 0.5)


def twice(dataset: Dataset[Any]) -> ConcatDataset[Any]:
    return ConcatDataset([Subset(dataset, range(9)), dataset])


def pair(dataset: Any, batch_size: int | None = 6, **options: Any) -> tuple[TensorizedLoader, TensorizedLoader]:
    """The same loader with device="cuda", and without a device."""
    options = {"shuffle": "sampler" not in options and "batch_sampler" not in options, "seed": 0, **options}
    on_gpu = TensorizedLoader(dataset, batch_size, device="cuda", **options)
    return on_gpu, TensorizedLoader(dataset, batch_size, **options)


class OwnDataset(Dataset[Any]):
    def __len__(self) -> int:
        return SAMPLES

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return torch.rand(3, 8, 8), index


def _backwards() -> ArrayDataset:
    dataset = images()
    dataset.data = dataset.data[::-1, ::-1].transpose(0, 2, 1, 3)
    dataset.data.flags.writeable = False
    return dataset


def _halved(pixels: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(pixels.numpy() / 2), labels  # only a host tensor has a NumPy array


def _expanded(pixels: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    return pixels[:, :1].expand(-1, 3, -1, -1), labels[::2]


def _first_and_count(samples: list[Any]) -> dict[str, Any]:
    return {"x": samples[0][0], "n": len(samples)}


class Case(NamedTuple):
    dataset: Callable[[], Any]
    options: dict[str, Any]
    path: str


_HALF = {"dtype": torch.float16, "channels_last": True}
CASES = {
    "plain": Case(images, {}, RESIDENT_ARRAY),
    "erased": Case(lambda: images(ERASED), _HALF, RESIDENT_ARRAY),
    "uint8": Case(lambda: images(T.PILToTensor()), {"drop_last": True}, RESIDENT_ARRAY),
    "mixed": Case(lambda: images(ERASED), {"batch_transform": MIX, "dtype": torch.bfloat16}, RESIDENT_ARRAY),
    "fields": Case(lambda: images(ERASED, np.linspace(0, 1, 40), np.ones((40, 2, 2), np.uint8)), {}, RESIDENT_ARRAY),
    "strided": Case(_backwards, {}, RESIDENT_ARRAY),
    "subset": Case(lambda: Subset(images(), [-1, 3, 3, *range(20, 5, -1)]), {}, RESIDENT_ARRAY),
    "concat": Case(lambda: ConcatDataset([twice(images()), images(FLIPPED, count=7)]), {}, RESIDENT_ARRAY),
    "sampler": Case(images, {"sampler": [5, -2, 7, 7, 0, 1, 2]}, RESIDENT_ARRAY),
    "tensors": Case(tensors, _HALF, RESIDENT_TENSORS),
    "concat of tensors": Case(lambda: ConcatDataset([twice(tensors()), tensors(1)]), {}, RESIDENT_TENSORS),
    "jittered": Case(lambda: images(JITTERED), {"num_workers": 2, "channels_last": True}, AS_UINT8),
    "jittered, mixed": Case(lambda: images(JITTERED), {"batch_transform": MIX}, AS_UINT8),
    "text": Case(lambda: images(ERASED, np.array(list("ab") * 20)), {}, AS_UINT8),
    "target_transform": Case(lambda: images(ERASED, target_transform=lambda label: label % 3), {}, AS_UINT8),
    "small subset": Case(lambda: Subset(images(count=400), range(7)), {}, AS_UINT8),
    "unlike parts": Case(lambda: ConcatDataset([images(), images(ERASED)]), {}, FINISHED),
    "late crop": Case(lambda: images(LATE_CROP), _HALF, FINISHED),
    "own transform": Case(lambda: images(OWN), {}, FINISHED),
    "own batch transform": Case(images, {"batch_transform": _halved}, FINISHED),
    "own collate_fn": Case(images, {"collate_fn": _first_and_count}, FINISHED),
    "expanded": Case(images, {"batch_transform": _expanded}, FINISHED),
    "expanded, from workers": Case(lambda: images(OWN), {"batch_transform": _expanded, "num_workers": 1}, FINISHED),
    "own dataset": Case(OwnDataset, {"num_workers": 1}, FINISHED),
    "single samples": Case(lambda: images(count=5), {"batch_size": None}, FINISHED),
}
