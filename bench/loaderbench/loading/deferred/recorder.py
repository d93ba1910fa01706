"""What the loader calls: recording a batch, and loading the kernels that its workers needed."""

from contextlib import suppress
from importlib import import_module
from typing import Any

from loaderbench.data.integrity import surely_decodes
from loaderbench.jit.buffers import Buffers
from loaderbench.loading.cache.photo_cache import PhotoCache
from loaderbench.loading.decoding import load_photo_kernels
from loaderbench.loading.deferred import warm_up
from loaderbench.loading.deferred.calls import hook_known_classes
from loaderbench.loading.deferred.computing import FRESH, compute, compute_one
from loaderbench.loading.deferred.pending import BLOCK, Batch, draws_of
from loaderbench.loading.deferred.recording import Notes, Recording
from loaderbench.sampling.batch_indices import BatchIndices

for _name in ("collating", "functional"):  # each adds its hooks
    import_module(f"{__package__}.{_name}")


class Recorder:
    """It keeps what it has read of users' transforms from batch to batch."""

    def __init__(self, cache: PhotoCache | None) -> None:
        self._cache = cache
        self._scratch = Buffers()
        self._programs: dict[int, Any] = {}
        self._drawn: tuple[object, dict[Any, Any]] = None, {}  # the latest block of positions, and its parameters

    def recording(self, job: BatchIndices, notes: Notes | None) -> Recording:
        hook_known_classes()
        block = job.key, job.positions[0] // BLOCK if len(job) else None
        latest, drawn = self._drawn
        if block != latest:
            drawn = {}
            self._drawn = block, drawn
        return Recording(Batch(job, self._cache, self._scratch, drawn), self._programs, notes)


def load_kernels(cache: PhotoCache | None) -> None:
    """Before a fork. None of users' code runs."""
    for pending, output, is_photo in warm_up.stand_ins():
        with suppress(Exception):  # the worker that meets the fault reports it
            surely_decodes(b"\xff\xd8")
            compute([pending, pending], FRESH, output)
            compute_one(pending)
            if is_photo:
                load_photo_kernels(pending.steps.plan(output), pending.source.size, draws_of([pending]), cache)
