"""Reading an FFCV loader without its side effects. FFCV is not imported here."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def torch_threads_kept() -> Iterator[None]:
    """FFCV sets torch's thread count when it is imported, built and iterated, which would change the model's speed."""
    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class FfcvEpochs:
    """An FFCV loader that leaves torch's threads alone, and whose thread ends with its iterator."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader
        self._compiled = False

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        epoch = None
        try:
            with torch_threads_kept():  # until the first batch, because FFCV's thread sets the count too
                epoch = iter(self.loader)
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
