"""`lb.TensorizedLoader`, on the very data set that the stock loader reads, or on a packed copy of it."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import loaderbench as lb
from loaderbench.contenders.contender import Batches, Contender, Preparation
from loaderbench.contenders.jpeg_folder import jpeg_folder, with_jpeg_folder
from loaderbench.contenders.prepared import holds_photos, prepared, untransformed


class Tensorized(Contender):
    def _prepare(self) -> Preparation:
        job, storage = self.job, self.job.storage
        if not holds_photos(job.dataset):
            return Preparation()
        if storage.format == "folder":
            return jpeg_folder(job) if storage.reencodes else Preparation()
        raw = storage.format == "raw"
        settings = {"max_side": storage.max_side, "quality": None if raw else storage.quality, "raw": raw}

        def write(path: Path) -> None:
            samples = untransformed(job.dataset)
            samples.target_transform = None
            lb.pack(samples, path, **settings)

        return prepared(job, "photos.pack", (settings, version("loaderbench")), write)

    def _dataset(self) -> Any:
        source, preparation = self.job.dataset, self.prepare()
        if preparation.path is None:
            return source
        if self.job.storage.format == "folder":
            return with_jpeg_folder(self.job, preparation)
        return lb.open_dataset(preparation.path, transform=source.transform, target_transform=source.target_transform)

    def loader(self, workers: int) -> Batches:
        job = self.job
        return lb.TensorizedLoader(
            self._dataset(),
            batch_size=job.batch_size,
            shuffle=job.shuffle,
            drop_last=job.drop_last,
            seed=job.seed,
            num_workers=workers,
            channels_last=job.channels_last,
            device=None if job.device.type == "cpu" else job.device,
            batch_transform=job.batch_transform,
        )

    def worker_counts(self) -> list[int]:
        return [0, *super().worker_counts()]

    def warm_up(self, workers: int) -> int:
        return 2 * workers + 2  # each buffer in circulation is slow the first time it is written

    def fused(self, loader: Any) -> bool:
        return bool(loader.explain().fused)
