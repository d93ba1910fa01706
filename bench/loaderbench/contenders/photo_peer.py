"""What the optional peers share: they read JPEG files, and offer one crop, a flip and a scaling."""

from functools import cached_property

import numpy as np
import torch

from loaderbench.contenders.contender import Contender, Job, Preparation, UnsupportedError
from loaderbench.contenders.jpeg_folder import jpeg_folder, jpeg_samples
from loaderbench.contenders.prepared import holds_photos
from loaderbench.contenders.steps import photo_recipe, refuse_other_transforms
from loaderbench.data.image_file import jpeg_frame


class PhotoPeer(Contender):
    has_raw_store = False

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        if not holds_photos(job.dataset):
            raise UnsupportedError("It is entered for photos only.")
        refuse_other_transforms(job)
        photo_recipe(job.dataset.transform)
        if job.storage.format == "raw" and not self.has_raw_store:
            raise UnsupportedError("It has no raw store.")
        self.labels = torch.as_tensor(job.dataset.targets, dtype=torch.int64)

    def _prepare(self) -> Preparation:
        return self.jpegs[0]

    @property
    def paths(self) -> list[str]:
        return self.jpegs[1]

    def order(self, epoch: int) -> np.ndarray:
        indices = np.arange(len(self.labels))
        return np.random.default_rng([self.job.seed, epoch]).permutation(indices) if self.job.shuffle else indices

    @cached_property
    def jpegs(self) -> tuple[Preparation, list[str]]:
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
