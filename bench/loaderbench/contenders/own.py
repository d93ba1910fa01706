"""A contender from the user's own class or function."""

from collections.abc import Callable
from typing import Any

from loaderbench.contenders.contender import Batches, Contender, Job, UnsupportedError
from loaderbench.own.paths import call, load, named_arguments, takes_any


def own_contender(path: str, job: Job) -> Contender:
    found = load(path)
    is_contender = isinstance(found, type) and issubclass(found, Contender)
    return found(job) if is_contender else OwnLoader(job, found)


class OwnLoader(Contender):
    """Anything that is called as `DataLoader` is."""

    def __init__(self, job: Job, make: Callable[..., Any]) -> None:
        super().__init__(job)
        self._make = make
        if job.batch_transform:
            raise UnsupportedError("A loader function takes no batch transform. Write a Contender subclass.")
        if not self._takes("batch_size") or not self._takes("shuffle"):
            raise ValueError("It must take the dataset, then batch_size and shuffle, as DataLoader does.")

    def worker_counts(self) -> list[int]:
        return [0, *super().worker_counts()] if self._takes("num_workers") else [0]

    def loader(self, workers: int) -> Batches:
        job = self.job
        usual = {"batch_size": job.batch_size, "shuffle": job.shuffle, "drop_last": job.drop_last}
        offered = {"seed": job.seed, "device": job.device, "channels_last": job.channels_last}
        loader = call(self._make, job.dataset, usual=usual | {"num_workers": workers}, offered=offered)
        if not hasattr(loader, "__iter__") or not hasattr(loader, "__len__") or hasattr(loader, "__next__"):
            raise ValueError(
                f"It gave a {type(loader).__name__}. Return an object with __len__, whose __iter__ starts a new epoch."
            )
        if len(loader) != job.batches:
            raise ValueError(
                f"It has {len(loader)} batches an epoch, and the other loaders have {job.batches}. "
                "Follow batch_size and drop_last."
            )
        return loader

    def _takes(self, name: str) -> bool:
        return name in named_arguments(self._make) or takes_any(self._make)
