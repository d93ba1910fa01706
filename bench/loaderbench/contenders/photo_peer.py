"""What the optional peers share: they read JPEG files, and offer one crop, a flip and a scaling."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count
from typing import Any

import torch

from loaderbench.contenders.contender import Contender, Job, Preparation, UnsupportedError
from loaderbench.contenders.jpeg_folder import jpeg_folder, jpeg_samples
from loaderbench.contenders.prepared import holds_photos
from loaderbench.contenders.steps import photo_recipe
from loaderbench.data.image_file import jpeg_frame


class PhotoPeer(Contender):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        if not holds_photos(job.dataset):
            raise UnsupportedError("It is entered for photos only.")
        if job.batch_transform is not None or job.dataset.target_transform is not None:
            raise UnsupportedError("It has no operation for a batch transform or a target transform.")
        photo_recipe(job.dataset.transform)
        self.labels = torch.as_tensor(job.dataset.targets, dtype=torch.int64)

    def _prepare(self) -> Preparation:
        return self._jpegs[0]

    @property
    def paths(self) -> list[str]:
        return self._jpegs[1]

    @cached_property
    def _jpegs(self) -> tuple[Preparation, list[str]]:
        """The dataset's own files where a plain JPEG decoder gives the right picture, and otherwise a copy."""
        if not self.job.storage.reencodes:
            dataset = self.job.dataset
            paths = getattr(dataset, "paths", None) or [path for path, _ in getattr(dataset, "samples", [])]
            if paths and all(map(_is_upright_jpeg, set(paths))):
                return Preparation(), paths
            self.notes.append("Reads a re-encoded copy, since not every sample is an upright JPEG file.")
        copy = jpeg_folder(self.job)
        return copy, [path for path, _ in jpeg_samples(self.job, copy)]


def _is_upright_jpeg(path: str) -> bool:
    with open(path, "rb") as file:
        frame = jpeg_frame(file.read(1 << 20))
    return frame is not None and frame.orientation == 1


class Epochs:
    """A loader whose every pass is `epoch(0)`, `epoch(1)` and so on."""

    def __init__(self, epoch: Callable[[int], Iterator[Any]], length: int) -> None:
        self._epoch, self._length, self._numbers = epoch, length, count()

    def __iter__(self) -> Iterator[Any]:
        return self._epoch(next(self._numbers))

    def __len__(self) -> int:
        return self._length
