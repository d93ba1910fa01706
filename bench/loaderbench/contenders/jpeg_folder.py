"""A folder of plain JPEGs at the job's settings, for contenders that read one file an image."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import PIL
from PIL import Image
from torchvision.datasets import ImageFolder

from loaderbench.contenders.contender import Job, Preparation
from loaderbench.contenders.prepared import prepared, untransformed
from loaderbench.system.machine import cores

DEFAULT_QUALITY = 90


def jpeg_folder(job: Job) -> Preparation:
    """Write every sample upright and in RGB, as a baseline 4:2:0 JPEG, which is also what FFCV's writer stores."""
    plain, side, quality = untransformed(job.dataset), job.storage.max_side, job.storage.quality or DEFAULT_QUALITY

    def write(folder: Path) -> None:
        def save(index: int) -> None:
            image = plain[index][0].convert("RGB")
            if side is not None:
                image.thumbnail((side, side), Image.Resampling.BOX, reducing_gap=None)
            path = _path(folder, index)
            path.parent.mkdir(parents=True, exist_ok=True)
            image.save(path, quality=quality)

        with ThreadPoolExecutor(cores()) as pool:
            list(pool.map(save, range(len(plain))))

    return prepared(job, "jpegs", (side, quality, PIL.__version__), write)


def jpeg_samples(job: Job, preparation: Preparation) -> list[tuple[str, int]]:
    """The path and label of each sample of `jpeg_folder(job)`, in the dataset's order."""
    assert preparation.path is not None
    return [(str(_path(preparation.path, index)), int(label)) for index, label in enumerate(job.dataset.targets)]


def with_jpeg_folder(job: Job, preparation: Preparation) -> ImageFolder:
    """The job's dataset as torchvision's own `ImageFolder` over `jpeg_folder(job)`."""
    assert preparation.path is not None
    source = job.dataset
    folder = ImageFolder(preparation.path, source.transform, source.target_transform)
    folder.samples = folder.imgs = jpeg_samples(job, preparation)
    folder.targets = [label for _, label in folder.samples]
    folder.classes = list(source.classes)
    folder.class_to_idx = {name: label for label, name in enumerate(folder.classes)}
    return folder


def _path(folder: Path, index: int) -> Path:
    return folder / f"{index // 1000:05}" / f"{index:08}.jpg"
