"""The iterators that a loader hands out."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, Protocol

from loaderbench.loading.config import LoaderConfig
from loaderbench.loading.output import place
from loaderbench.loading.workers.threads import Outcomes
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.position import Cursor

Begin = Callable[[], tuple[Cursor, Iterator[BatchIndices]]]


class Loader(Protocol):
    skipped: dict[Any, str]

    def __len__(self) -> int: ...

    def load(self, iterator: "LoaderIterator") -> tuple[LoaderConfig, Cursor, Outcomes]: ...


class LoaderIterator(Iterator[Any]):
    """One epoch. Nothing happens until its first batch is asked for, since frameworks call iter() just to check."""

    def __init__(self, loader: Loader, begin: Begin) -> None:
        self._loader = loader
        self.begin = begin
        self._started: tuple[Cursor, Outcomes] | None = None

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        cursor, outcomes = self._started or self._start()
        for job, outcome in outcomes:
            cursor.advance(job)
            if isinstance(outcome, Exception):
                try:
                    raise outcome
                finally:
                    del outcome  # or the traceback would keep this iterator, and its workers, in a cycle
            if outcome.skipped:
                self._loader.skipped.update(outcome.skipped)
                if not len(outcome.job):
                    continue
            return place(outcome.work, self._pins, self._device) if self._pins or self._device else outcome.work
        cursor.end()
        raise StopIteration

    def _start(self) -> tuple[Cursor, Outcomes]:
        config, cursor, outcomes = self._loader.load(self)
        self._pins = config.pins
        self._device = config.device
        self._started = cursor, outcomes
        return self._started

    def close(self) -> None:
        """End its threads and processes. If it had batches left, asking for one is an error and not a short epoch."""
        if self._started is not None and not self._started[0].iteration.ended:
            self._started[1].close()
            self._started = None
            self.begin = _refuse


def _refuse() -> NoReturn:
    raise RuntimeError("The loader was closed during this epoch. Start a new loop over it.")


class Replay(Iterable[Any]):
    """Fixed batches of one epoch. It holds their indices, and makes the pixels anew for each iterator."""

    def __init__(self, loader: Loader, jobs: list[BatchIndices]) -> None:
        self._loader = loader
        self._jobs = jobs

    def __len__(self) -> int:
        return len(self._jobs)

    def __iter__(self) -> Iterator[Any]:
        yield from LoaderIterator(self._loader, lambda: (Cursor.detached(), iter(self._jobs)))
