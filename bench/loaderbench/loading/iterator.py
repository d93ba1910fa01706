"""The iterators that a loader hands out."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from loaderbench.loading.output import place
from loaderbench.loading.workers.executor import pins
from loaderbench.loading.workers.threads import Outcomes
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.position import Cursor

if TYPE_CHECKING:
    from loaderbench.loading.loader import TensorizedLoader


class LoaderIterator(Iterator[Any]):
    """One epoch. Nothing happens until its first batch is asked for, since frameworks call iter() just to check."""

    def __init__(self, loader: "TensorizedLoader", begin: Callable[[], tuple[Cursor, Iterator[BatchIndices]]]) -> None:
        self._loader, self._begin, self._pins = loader, begin, pins(loader)
        self._started: tuple[Cursor, Outcomes] | None = None

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        loader = self._loader
        self._started = cursor, outcomes = self._started or loader._start(self._begin)
        for job, outcome in outcomes:
            cursor.advance(job)
            if isinstance(outcome, Exception):
                try:
                    raise outcome
                finally:
                    del outcome  # or the traceback would keep this pass, and its workers, in a cycle
            if outcome.skipped:
                loader.skipped.update(outcome.skipped)
                if not len(outcome.job):
                    continue
            return place(outcome.work, self._pins, loader.device) if self._pins or loader.device else outcome.work
        cursor.end()
        raise StopIteration


class Replay(Iterable[Any]):
    """Fixed batches of one epoch. It holds their indices, and makes the pixels anew on each pass."""

    def __init__(self, loader: "TensorizedLoader", jobs: list[BatchIndices]) -> None:
        self._loader = loader
        self._jobs = jobs

    def __len__(self) -> int:
        return len(self._jobs)

    def __iter__(self) -> Iterator[Any]:
        yield from LoaderIterator(self._loader, lambda: (Cursor.detached(), iter(self._jobs)))
