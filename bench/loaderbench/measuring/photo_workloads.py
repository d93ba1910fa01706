"""The `photos` study: ImageNet's recipe at 224 pixels, from each kind of storage."""

from dataclasses import replace
from functools import partial
from typing import Any

from torchvision import transforms

from loaderbench.contenders.contender import Job, Storage
from loaderbench.data.fingerprint import digest_of, fingerprint
from loaderbench.data.opening import open_dataset
from loaderbench.measuring.alone import Effort
from loaderbench.measuring.workload import Workload
from loaderbench.training.imagenet import MEAN, STD

SIDE, BATCH, MAX_SIDE, QUALITY = 224, 64, 500, 90


def photo_workloads(data: str, images: int, seed: int, window: float) -> list[Workload]:
    """The photos of a folder or CSV, repeated or thinned to `images`. Each repeat is stored on its own."""
    source = open_dataset(data)
    if not hasattr(source, "paths"):
        raise ValueError(f"data is {data}, which holds no image files. The photos study needs a folder or a CSV.")
    count = len(source)
    chosen = [at % count if images >= count else at * count // images for at in range(images)]
    paths, labels = [source.paths[at] for at in chosen], [source.classes[source.targets[at]] for at in chosen]
    content = digest_of([fingerprint(data), images])

    def job(storage: Storage, train: bool = True) -> Job:
        crop: list[Any] = [transforms.Resize(SIDE * 8 // 7), transforms.CenterCrop(SIDE)]
        if train:
            crop = [transforms.RandomResizedCrop(SIDE), transforms.RandomHorizontalFlip()]
        transform = transforms.Compose([*crop, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
        dataset = open_dataset(paths, labels=labels, transform=transform)
        return Job(dataset, BATCH, shuffle=train, seed=seed, storage=storage, content=content)

    packed = Storage("jpeg", MAX_SIDE, QUALITY)
    first = Effort(window * 12, windows=1, epochs=1, least=window * 150, memory=window * 30)
    later = replace(first, first_batch=False)
    return [
        Workload("packed", partial(job, packed), first, repack=True),
        Workload("folder", partial(job, replace(packed, format="folder")), replace(later, memory=0)),
        Workload("raw", partial(job, Storage("raw", MAX_SIDE)), later),
        Workload("validation", partial(job, packed, train=False), replace(later, memory=0)),
        Workload("cold", partial(job, packed), replace(later, memory=0, cold=True)),
    ]
