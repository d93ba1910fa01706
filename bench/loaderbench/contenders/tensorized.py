"""`lb.TensorizedLoader`, on the very dataset that the stock loader reads, or on a packed copy of it."""

from functools import partial
from importlib.metadata import version
from typing import Any

from torch.utils.data import Dataset

from loaderbench.contenders.contender import Contender, Preparation
from loaderbench.contenders.jpeg_folder import jpeg_folder, with_jpeg_folder
from loaderbench.contenders.prepared import holds_photos, prepared
from loaderbench.data.opening import open_dataset
from loaderbench.data.packed.writer import pack
from loaderbench.loading.loader import TensorizedLoader


class TensorizedContender(Contender):
    shards = True
    workers_optional = True
    collates = True
    libraries = ("loaderbench.loading.loader", "loaderbench.data.opening")

    def _prepare(self) -> Preparation:
        job, storage = self.job, self.job.storage
        if not holds_photos(job.dataset):
            return Preparation()
        if storage.format == "folder":
            return jpeg_folder(job) if storage.reencodes else Preparation()
        settings: dict[str, Any] = {"max_side": storage.max_side, "raw": storage.format == "raw"}
        settings["quality"] = None if settings["raw"] else storage.quality
        write = partial(pack, job.dataset, **settings)
        return prepared(job, "photos.lbp", (settings, version("loaderbench")), write)

    def dataset(self) -> Dataset[Any]:
        source, preparation = self.job.dataset, self.prepare()
        if preparation.path is None:
            return source
        if self.job.storage.format == "folder":
            return with_jpeg_folder(self.job, preparation)
        return open_dataset(preparation.path, transform=source.transform, target_transform=source.target_transform)

    def loader(self, workers: int) -> TensorizedLoader:
        job = self.job
        return TensorizedLoader(
            self.dataset(),
            batch_size=job.batch_size,
            shuffle=job.shuffle,
            drop_last=job.drop_last,
            collate_fn=job.collate_fn,
            cache=job.cache,
            seed=job.seed,
            num_workers=workers,
            persistent_workers=workers > 0,  # as the stock loader has, where the fallback needs processes
            channels_last=job.channels_last,
            device=None if job.device.type == "cpu" else job.device,
            batch_transform=job.batch_transform,
            distributed=job.ranks > 1,
        )

    def loader_from(self, epoch: int, workers: int) -> TensorizedLoader:
        loader = self.loader(workers)
        loader.set_epoch(epoch)
        return loader

    def warm_up(self, workers: int) -> int:
        return 2 * workers + 5 if workers else 3  # until its threads have started and each buffer has been written

    def fused(self, loader: Any) -> bool:
        """If not, a note says what runs unfused."""
        explanation = loader.explain()
        if explanation.reason is not None:
            rest = "its images are deferred to the kernels" if explanation.deferred else "nothing is fused"
            self.note(f"Runs on its fallback: the dataset's own __getitem__ runs for each sample, and {rest}.")
        unfused = dict.fromkeys(step.name for step in explanation.steps if step.reason is not None)
        if unfused and (explanation.reason is None or explanation.deferred):
            self.note(f"Unfused: {', '.join(unfused)}.")
        return bool(explanation.fused)
