"""FFCV, with its file and its pipeline both derived from the job."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from typing import Any

import numba
import numpy as np
import psutil
import torch

from loaderbench.contenders.contender import Batches, Contender, Job, Preparation, UnsupportedError, require
from loaderbench.contenders.prepared import holds_photos, prepared, untransformed
from loaderbench.contenders.replay import Replayed
from loaderbench.parallel.collectives import own_share
from loaderbench.system.machine import memory_bytes

CURE = (
    "FFCV builds against OpenCV 4 and libjpeg-turbo: create the environment in environment.yml, or install "
    "libopencv-dev, libturbojpeg0-dev, pkg-config and g++. Then run: pip install ffcv opencv-python-headless"
)
BUFFERS = 5


@contextmanager
def torch_threads_kept() -> Iterator[None]:
    """FFCV sets torch's thread count when it is imported, built and iterated, which would change the model's speed."""
    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Ffcv(Contender):
    """Random order from the page cache, or quasi-random order for a file larger than memory, as its guide advises."""

    shards = True

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        with torch_threads_kept():
            self._ffcv = require("ffcv", CURE)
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
        from loaderbench.contenders.ffcv.writing import Layout, write_beton

        job, storage = self.job, self.job.storage
        layout = Layout(self._shape)
        if self._photos:
            quality = None if storage.format == "raw" else storage.quality or 90
            layout = Layout(None, storage.max_side, quality, shuffled=job.shuffle)
        plain = untransformed(job.dataset)
        return prepared(job, "ffcv.beton", (layout, version("ffcv")), lambda path: write_beton(plain, layout, path))

    def warm_up(self, workers: int) -> int:
        return BUFFERS  # each epoch allocates them anew

    def loader(self, workers: int) -> Batches:
        from loaderbench.contenders.ffcv.reuse import compiled_operations_reused, mapping_reused

        job, preparation, pipelines = self.job, self.prepare(), self._pipelines()
        orders = self._ffcv.loader.OrderOption
        fits = preparation.size < min(psutil.virtual_memory().available, memory_bytes())
        quasi = job.shuffle and self._photos and not fits and job.ranks == 1  # it cannot split that order
        note = "The file is larger than memory, so the order is FFCV's quasi-random one."
        if quasi and note not in self.notes:
            self.notes.append(note)
        # Its own option would pad a validation set, and so count some samples twice.
        indices = None if job.shuffle or job.ranks == 1 else np.array(own_share(range(len(job.dataset))), np.uint64)
        if indices is not None and not len(indices):
            return Replayed([], 0)
        mapping = mapping_reused() if fits and not self._photos else nullcontext()  # photos are timed in whole epochs
        with torch_threads_kept(), compiled_operations_reused(), mapping:
            loader = self._ffcv.Loader(
                str(preparation.path),
                batch_size=job.batch_size,
                num_workers=min(max(workers, 1), numba.config.NUMBA_NUM_THREADS),  # type: ignore[attr-defined]
                os_cache=not quasi,
                order=orders.QUASI_RANDOM if quasi else orders.RANDOM if job.shuffle else orders.SEQUENTIAL,
                seed=job.seed * 10_000,  # FFCV adds the epoch, so adjacent seeds would share their orders
                distributed=job.shuffle and job.ranks > 1,
                indices=indices,
                drop_last=job.drop_last,
                pipelines={"image": pipelines.image, "label": pipelines.label},
            )
        # An epoch is as long as this. A rank's padding could complete a batch that the other loaders drop.
        loader.first_traversal_order = loader.first_traversal_order[: job.batches * job.batch_size]
        return Epochs(loader)


def array_shape(dataset: Any) -> tuple[int, int, int]:
    pixels = np.atleast_3d(untransformed(dataset)[0][0])
    height, width, channels = pixels.shape
    if pixels.dtype != np.uint8:
        raise UnsupportedError(f"FFCV's image operations take uint8, and these images are {pixels.dtype}.")
    return height, width, channels


class Epochs:
    """An FFCV loader that leaves torch's threads alone, and whose thread ends with its iterator."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._compiled = False

    def __len__(self) -> int:
        return len(self._loader)

    def in_order(self, indices: np.ndarray) -> Iterator[Any]:
        """A pass over these samples, and so is every pass after it."""
        self._loader.next_traversal_order = lambda: indices
        yield from self

    def __iter__(self) -> Iterator[Any]:
        epoch = None
        try:
            with torch_threads_kept():  # until the first batch, because FFCV's thread sets the count too
                epoch = iter(self._loader)
                if not self._compiled:
                    _await_first_batch(epoch)
                    self._compiled = True
                first = next(epoch, None)
            if first is not None:
                yield first
                yield from epoch
        finally:
            if epoch is not None:
                _stop(epoch)


def _await_first_batch(epoch: Any) -> None:
    """FFCV would wait for ever for a thread that failed to compile the pipeline."""
    while epoch.output_queue.empty():
        epoch.join(0.002)
        if not epoch.is_alive() and epoch.output_queue.empty():
            raise RuntimeError("FFCV's thread died before its first batch. Its traceback is printed above.")


def _stop(epoch: Any) -> None:
    """Left alone, the thread would go on prefetching, on the cores of whatever is timed next."""
    epoch.iter_ixes = iter(())
    while epoch.is_alive():
        while not epoch.output_queue.empty():
            epoch.output_queue.get_nowait()
        epoch.join(0.001)
