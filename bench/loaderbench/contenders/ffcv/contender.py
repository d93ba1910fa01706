"""FFCV, with its file and its pipeline both derived from the job."""

from contextlib import nullcontext
from importlib.metadata import version
from typing import Any

import numba
import numpy as np
import psutil

from loaderbench.contenders.contender import (
    Batches,
    Contender,
    EpochLoader,
    Job,
    Preparation,
    UnsupportedError,
    require,
)
from loaderbench.contenders.prepared import holds_photos, prepared, untransformed
from loaderbench.diagnosis.ffcv_epochs import torch_threads_kept
from loaderbench.parallel.collectives import own_share
from loaderbench.system.machine import memory_bytes

FIX = (
    "FFCV builds against OpenCV 4 and libjpeg-turbo: create the environment in environment.yml, or install "
    "libopencv-dev, libturbojpeg0-dev, pkg-config and g++. Then run: pip install ffcv opencv-python-headless"
)
BUFFERS = 5


class Ffcv(Contender):
    """Random order from the page cache, or quasi-random order for a file larger than memory, as its guide advises."""

    shards = True
    libraries = ("ffcv", "ffcv.fields.decoders", "ffcv.transforms")

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        with torch_threads_kept():
            self._ffcv = require("ffcv", FIX)
        self._photos = holds_photos(job.dataset)
        self._shape = None if self._photos else array_shape(job.dataset)
        self.notes += self._pipelines().notes
        if self._photos and job.storage.format == "folder":
            self.notes.append("FFCV cannot read a folder, so this is its packed JPEG file.")
        if self._photos and job.storage.format != "raw" and not job.storage.reencodes:
            self.notes.append("FFCV cannot keep the original bytes, and re-encodes them at quality 90.")

    def _pipelines(self) -> Any:
        from loaderbench.contenders.ffcv.pipelines import Pipelines

        return Pipelines(self.job, self._shape)

    def _prepare(self) -> Preparation:
        from loaderbench.contenders.ffcv.writing import BetonLayout, write_beton

        job, storage = self.job, self.job.storage
        layout = BetonLayout(self._shape)
        if self._photos:
            quality = None if storage.format == "raw" else storage.quality or 90
            layout = BetonLayout(None, storage.max_side, quality, shuffled=job.shuffle)
        plain = untransformed(job.dataset)
        return prepared(job, "ffcv.beton", (layout, version("ffcv")), lambda path: write_beton(plain, layout, path))

    def warm_up(self, workers: int) -> int:
        return BUFFERS  # each epoch allocates them anew

    def loader(self, workers: int) -> Batches:
        from loaderbench.contenders.ffcv.internals import build_loader, mapping_reused

        job, preparation, pipelines = self.job, self.prepare(), self._pipelines()
        orders = self._ffcv.loader.OrderOption
        fits = preparation.size < min(psutil.virtual_memory().available, memory_bytes())
        quasi = job.shuffle and self._photos and not fits and job.ranks == 1  # it cannot split that order
        if quasi:
            self.note("The file is larger than memory, so the order is FFCV's quasi-random one.")
        # Its own option would pad a validation set, and so count some samples twice.
        indices = None if job.shuffle or job.ranks == 1 else np.array(own_share(range(len(job.dataset))), np.uint64)
        if indices is not None and not len(indices):
            return EpochLoader(lambda _: iter(()), 0)
        options = {
            "num_workers": min(max(workers, 1), numba.config.NUMBA_NUM_THREADS),  # type: ignore[attr-defined]
            "order": orders.QUASI_RANDOM if quasi else orders.RANDOM if job.shuffle else orders.SEQUENTIAL,
            "distributed": job.shuffle and job.ranks > 1,
            "os_cache": not quasi,
        }
        with mapping_reused() if fits and not self._photos else nullcontext():  # photos are timed in whole epochs
            return build_loader(preparation.path, job, pipelines, job.batches, indices=indices, **options)


def array_shape(dataset: Any) -> tuple[int, int, int]:
    pixels = np.atleast_3d(untransformed(dataset)[0][0])
    height, width, channels = pixels.shape
    if pixels.dtype != np.uint8:
        raise UnsupportedError(f"FFCV's image operations take uint8, and these images are {pixels.dtype}.")
    return height, width, channels
