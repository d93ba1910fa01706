"""The `fallback` study: pipelines that the tensorized loader runs unfused, where it should cost what stock does."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset
from torchvision import transforms

from loaderbench.contenders.contender import Job
from loaderbench.measuring import synthetic
from loaderbench.measuring.alone import Effort
from loaderbench.measuring.workload import Workload

SAMPLES = 50_000


class OwnDataset(Dataset[tuple[Tensor, int]]):
    """The class that most scripts write: it opens an image and calls a transform."""

    def __init__(self, images: list[bytes] | np.ndarray, transform: Callable[[Image.Image], Tensor]) -> None:
        self.images = images
        self.transform = transform

    def __len__(self) -> int:
        return SAMPLES

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        stored = self.images[index % len(self.images)]
        image = Image.open(io.BytesIO(stored)).convert("RGB") if isinstance(stored, bytes) else Image.fromarray(stored)
        return self.transform(image), index % synthetic.CLASSES


def fallback_workloads(seed: int, window: float) -> list[Workload]:
    def own_arrays() -> Job:
        images, _ = synthetic.arrays(SAMPLES, 32, 32, 3)
        return Job(OwnDataset(images, synthetic.recipe(32)), 128, shuffle=True, seed=seed)

    def own_photos() -> Job:
        files = [synthetic.image_file(375, 500, number) for number in range(8)]
        return Job(OwnDataset(files, synthetic.recipe(224, photos=True)), 16, shuffle=True, seed=seed)

    def with_lambda(at: int) -> Job:
        dataset = synthetic.array_dataset(SAMPLES, 32, 32)
        steps = synthetic.recipe(32).transforms
        dataset.transform = transforms.Compose([*steps[:at], transforms.Lambda(_unchanged), *steps[at:]])
        return Job(dataset, 128, shuffle=True, seed=seed)

    effort = Effort(window * 15, windows=5, epochs=0, memory=0, first_batch=False)
    return [
        Workload("own class, arrays of 32 px", own_arrays, effort),
        Workload("own class, JPEG to 224 px", own_photos, effort),
        Workload("a Lambda first, 32 px", partial(with_lambda, 0), effort),
        Workload("a Lambda before Normalize, 32 px", partial(with_lambda, 3), effort),
    ]


def _unchanged(image: object) -> object:
    return image
