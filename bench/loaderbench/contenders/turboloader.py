"""TurboLoader: its fused C++ path over a tar of JPEGs, or over its raw .tbl file."""

import math
import tarfile
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from loaderbench.contenders.contender import Batches, EpochLoader, Job, Preparation, UnsupportedError, require
from loaderbench.contenders.photo_peer import PhotoPeer
from loaderbench.contenders.prepared import prepared
from loaderbench.contenders.steps import PhotoRecipe, photo_recipe
from loaderbench.data.image_file import open_photo
from loaderbench.system.machine import cores

PREFETCH = 4  # its default


class TurboLoader(PhotoPeer):
    has_raw_store = True
    libraries = ("turboloader",)

    def __init__(self, job: Job) -> None:
        self._peer = require("turboloader", "Run `pip install turboloader`.")
        super().__init__(job)
        self._raw = job.storage.format == "raw"
        self._recipe()
        self.notes.append("Resizes without antialiasing, as by default.")
        if self._raw:
            self.notes.append("Its raw file holds squares of the photos' mean area.")
        elif job.storage.format == "folder":
            self.notes.append("Reads a tar of the JPEGs.")

    def _recipe(self) -> PhotoRecipe:
        recipe = photo_recipe(self.job.dataset.transform)
        if recipe.scale is None or recipe.ratio is None:
            raise UnsupportedError("TurboLoader cannot resize by the shorter side, so it has no centre crop to match.")
        if not self._raw and not np.allclose([*recipe.scale, *recipe.ratio], [0.08, 1, 3 / 4, 4 / 3]):
            raise UnsupportedError("TurboLoader crops JPEGs with RandomResizedCrop's default scale and ratio only.")
        return recipe

    def _prepare(self) -> Preparation:
        if not self._raw:
            return self._tar

        def write(path: Path) -> None:
            areas = [photo.height * photo.width for photo in map(open_photo, self.paths[:: len(self.paths) // 999 + 1])]
            self._peer.preprocess_to_tbl(str(self._tar.path), path, round(math.sqrt(np.mean(areas))))

        tar = self._tar
        table = prepared(self.job, "turboloader.tbl", (self.job.storage, self._peer.__version__), write)
        return table.after(tar)

    @cached_property
    def _tar(self) -> Preparation:
        def write(path: Path) -> None:
            with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT, dereference=True) as archive:
                for index, source in enumerate(self.paths):
                    archive.add(source, f"{index:09}.jpg")

        jpegs = self.jpegs[0]
        storage = self.job.storage
        tar = prepared(self.job, "turboloader.tar", (storage.max_side, storage.quality), write)
        return tar.after(jpegs)

    def worker_counts(self) -> list[int]:
        return [cores()]  # its one pool always takes every core

    def warm_up(self, workers: int) -> int:
        return PREFETCH + 2

    def loader(self, workers: int) -> Batches:
        job, recipe, path = self.job, self._recipe(), str(self.prepare().path)
        mean, std = ([value / 255 for value in values] for values in (recipe.mean, recipe.std))
        options: dict[str, Any] = {
            "batch_size": job.batch_size,
            "image_size": recipe.size,
            "shuffle": job.shuffle,
            "seed": job.seed,
            "drop_last": job.drop_last,
            "train_aug": True,
            "hflip_prob": recipe.flip,
            "prefetch_batches": PREFETCH,
        }
        if self._raw:
            options |= {"scale": recipe.scale, "ratio": recipe.ratio, "pin_memory": job.device.type == "cuda"}
            loader = self._peer.TblRawImageLoader(path, mean=mean, std=std, **options)
        else:
            # On the CPU too: pin_memory is what makes it recycle its buffers.
            normalise = self._peer.Normalize(mean, std, True)
            loader = self._peer.DataLoader(
                path, output_format="pytorch", transform=normalise, num_workers=workers, pin_memory=True, **options
            )

        def epoch(number: int) -> Iterator[Any]:
            loader.set_epoch(number)
            try:
                for images, meta in islice(loader, job.batches):
                    yield torch.as_tensor(images), self.labels[np.asarray(meta["indices"], np.int64)]
            finally:
                loader.close()

        return EpochLoader(epoch, job.batches)
