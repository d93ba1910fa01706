"""Which of the loader's CUDA paths really ran. A fallback gives the right batches too, so that alone proves nothing."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from loaderbench.hooks import Hooks
from loaderbench.jit.buffers import PinnedBuffers
from loaderbench.loading.gpu import dispatch, launch
from loaderbench.loading.gpu.resident import Resident, ResidentTensors
from loaderbench.loading.gpu.streamed import SplitTransform
from loaderbench.loading.gpu.transfer import TransferBuffers
from loaderbench.loading.workers.processes.pool import WorkerPool

RESIDENT_ARRAY = "resident array"
RESIDENT_TENSORS = "resident tensors"
KEPT_PIXELS = "resident kept pixels"
AS_UINT8 = "streamed as uint8"
FINISHED = "streamed finished"
TRITON = "Triton kernel"
TORCH = "torch operations"
MIXING = "mixing in the kernel"
PINNED_BY_CALLER = "pinned on the calling thread"
PINNED_BY_THREADS = "pinned on threads"
PINNED_FOR_WORKERS = "pinned for worker processes"


@contextmanager
def watching() -> Iterator[set[str]]:
    """The set gains each path that is taken in the block, on any thread."""
    taken: set[str] = set()

    def noted(names: Callable[..., list[str]], original: Callable[..., Any], *arguments: Any) -> Any:
        taken.update(names(*arguments))
        return original(*arguments)

    hooks = Hooks()
    hooks.add(Resident, "run", partial(noted, _resident))
    hooks.add(launch.Launcher, "make", partial(noted, _launch))
    hooks.add(TransferBuffers, "images", partial(noted, _pinning))
    hooks.add(PinnedBuffers, "images", partial(noted, _pinning))
    hooks.add(SplitTransform, "send", partial(noted, lambda *_: [AS_UINT8]))
    hooks.add(dispatch, "send_whole", partial(noted, lambda *_: [FINISHED]))
    hooks.add(WorkerPool, "_pinned", partial(noted, lambda *_: [PINNED_FOR_WORKERS]))
    with hooks:
        yield taken


def _resident(path: Resident, *others: object) -> list[str]:
    if isinstance(path, ResidentTensors):
        return [RESIDENT_TENSORS]
    return [RESIDENT_ARRAY if path.content is None else KEPT_PIXELS]


def _launch(launcher: launch.Launcher, images: object, table: object, first: int, count: int, blend: Any) -> list[str]:
    kernel = TRITON if launcher.kernel.description == launch.TRITON else TORCH
    return [kernel] if blend is None else [kernel, MIXING]


def _pinning(*arguments: object) -> list[str]:
    return [PINNED_BY_CALLER if threading.current_thread() is threading.main_thread() else PINNED_BY_THREADS]
