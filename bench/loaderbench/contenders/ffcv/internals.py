"""What the benchmark changes inside FFCV: it compiles operations and maps a file once a process, not once a loader."""

import mmap
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
from ffcv import writer
from ffcv.loader import loader
from ffcv.memory_managers import os_cache
from ffcv.pipeline.compiler import Compiler

from loaderbench.contenders.contender import Job
from loaderbench.contenders.ffcv.pipelines import Pipelines
from loaderbench.diagnosis.ffcv_epochs import FfcvEpochs, torch_threads_kept

_compiled: dict[Hashable, Any] = {}
_mapped: dict[str, Any] = {}


class OrderedEpochs(FfcvEpochs):
    def in_order(self, indices: np.ndarray) -> Iterator[Any]:
        """An epoch of these samples, and so is every epoch after it."""
        self.loader.next_traversal_order = lambda: indices
        yield from self


def build_loader(path: Path | None, job: Job, pipelines: Pipelines, batches: int, **options: Any) -> OrderedEpochs:
    """`ffcv.Loader(path, **options)` for a job, with epochs of `batches` at most."""
    with torch_threads_kept(), _compiled_operations_reused():
        built = loader.Loader(
            str(path),
            batch_size=job.batch_size,
            drop_last=job.drop_last,
            seed=job.seed * 10_000,  # FFCV adds the epoch, so adjacent seeds would share their orders
            pipelines={"image": pipelines.image, "label": pipelines.label},
            **options,
        )
    # An epoch is as long as this. A rank's padding could complete a batch that the other loaders drop.
    built.first_traversal_order = built.first_traversal_order[: batches * job.batch_size]
    return OrderedEpochs(built)


def small_pages_allowed() -> AbstractContextManager[object]:
    """FFCV's writer refuses pages under 2 MiB, to suit huge pages of memory. Its loader takes any size."""
    return patch.object(writer, "MIN_PAGE_SIZE", 0)


@contextmanager
def _compiled_operations_reused() -> Iterator[None]:
    """Loaders built in this block share the machine code of equal operations.

    FFCV compiles each operation on its own, from a closure. The result depends only on the function, the values it
    closes over, and whether it is parallel; batch and image sizes arrive as arguments. So steady speed is untouched,
    and a process's first loader still waits for the compiler as a user's would.
    """
    compile_anew = Compiler.compile

    def compile_once(code: Any, signature: Any = None) -> Any:
        key = (_identity(code), str(signature), Compiler.num_threads > 1)
        if key not in _compiled:
            _compiled[key] = compile_anew(code, signature)
        return _compiled[key]

    # FFCV marks Numba's one shared `uint8[::1]` type as read-only, which corrupts the tables of every function already
    # compiled for it. Handed a type that is read-only to begin with, it builds the same reader and changes nothing.
    types = SimpleNamespace(uint8=_ReadOnlyBytes(), uint64=numba.uint64, types=numba.types)
    with patch.object(Compiler, "compile", compile_once), patch.object(os_cache, "nb", types):
        yield


@contextmanager
def mapping_reused() -> Iterator[None]:
    """Loaders built in this block share the last file's mapping, with every page touched, as from a second epoch on.

    A new mapping faults on each page it reads, which would slow FFCV in a window shorter than an epoch.
    """

    def mapped(reader: Any) -> Any:
        if reader.file_name not in _mapped:
            _mapped.clear()
            manager = _mapped[reader.file_name] = os_cache.OSCacheManager(reader)
            with manager.context:
                manager.context.mmap[:: mmap.PAGESIZE].max()
        return _mapped[reader.file_name]

    with patch.object(loader, "OSCacheManager", mapped):
        yield


class _ReadOnlyBytes:
    def __getitem__(self, layout: slice) -> Any:
        return numba.uint8[layout].copy(readonly=True)


def _identity(value: Any) -> Hashable:
    if isinstance(value, FunctionType):
        return value.__code__, tuple(_identity(cell.cell_contents) for cell in value.__closure__ or ())
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return type(value).__name__, value
