"""CIFAR-10 laid out as torchvision's download leaves it, so that a guide runs its own code on a local copy."""

import pickle
from pathlib import Path

import numpy as np
from torchvision.datasets import CIFAR10

from loaderbench.data.opening import open_dataset

TRAIN_IMAGES = 50_000
# To be run before the guide: these files have the download's content, but not its checksums.
ACCEPT = "import torchvision.datasets.cifar\n\ntorchvision.datasets.cifar.check_integrity = lambda *_: True"


def write_cifar_folder(data: str, root: Path) -> int:
    """Returns the number of training images."""
    folder = root / CIFAR10.base_folder
    folder.mkdir(parents=True)
    for split, files in (("val", CIFAR10.test_list), ("train", CIFAR10.train_list)):
        dataset = open_dataset(data, split=split)
        images = getattr(dataset, "data", None)
        if getattr(images, "shape", ())[1:] != (32, 32, 3) or len(dataset.classes) != 10:
            raise ValueError(f"{data} is not ten classes of 32 x 32 RGB images. Give an .npz of CIFAR-10.")
        rows = np.asarray(images).transpose(0, 3, 1, 2).reshape(len(dataset), -1)
        parts = np.array_split(np.arange(len(dataset)), len(files))
        for (name, _), part in zip(files, parts, strict=True):
            batch = {"data": rows[part], "labels": np.asarray(dataset.targets)[part].tolist()}
            (folder / name).write_bytes(pickle.dumps(batch))
    (folder / CIFAR10.meta["filename"]).write_bytes(pickle.dumps({CIFAR10.meta["key"]: list(dataset.classes)}))
    return len(dataset)
