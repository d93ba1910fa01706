"""What a loader under test is asked to do, and what it answers."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from importlib import import_module
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, Protocol

import torch

from loaderbench.system.machine import cores_per_rank


class UnavailableError(RuntimeError):
    """The contender cannot run on this machine. The message gives the fix."""


class UnsupportedError(RuntimeError):
    """The contender has no way to do this job. The message names what it lacks."""


@dataclass(frozen=True)
class Storage:
    """How photos are kept. Arrays ignore it.

    `folder` is one file an image, `jpeg` the contender's own packed file, and `raw` that file with decoded pixels.
    With `max_side` or `quality`, every contender reads images re-encoded at those settings; with neither, the
    originals. A contender that lacks the format uses its nearest at the same settings, and says so in its notes.
    """

    format: Literal["folder", "jpeg", "raw"] = "folder"
    max_side: int | None = None
    quality: int | None = None

    def __post_init__(self) -> None:
        if self.format not in ("folder", "jpeg", "raw"):
            raise ValueError(f"storage is {self.format!r}. Choose from folder, jpeg, raw.")

    @property
    def reencodes(self) -> bool:
        return self.max_side is not None or self.quality is not None


@dataclass(frozen=True)
class Job:
    """One torchvision dataset, with its transform, and how to batch it: the specification for every contender.

    Args:
        dataset: It gives `(image, label)`.
        batch_size: Of one rank.
        shuffle: Whether each epoch has a new order.
        drop_last: Whether a short last batch is left out.
        seed: Of the order, and of the augmentation where the loader takes one.
        device: Where the step wants batches. A contender that can deliver them does, and the step moves the others'.
        channels_last: The memory format that the step wants, likewise.
        storage: How photos are kept.
        batch_transform: Such as `v2.MixUp`.
        content: A digest of the samples, which names prepared files. Without it, every sample is read to make one.
        ranks: A shuffled job is split among them anew each epoch, and every rank takes as many steps. Any other gives
            each sample to exactly one rank.
        collate_fn: The script's own. Samples and batches may then have any structure.
        cache: The tensorized loader's argument. It is off unless the job asks, so that no row gains from it unseen.
    """

    dataset: Any
    batch_size: int
    shuffle: bool = False
    drop_last: bool = False
    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    channels_last: bool = False
    storage: Storage = field(default_factory=Storage)
    batch_transform: Callable[..., Any] | None = None
    content: str | None = None
    ranks: int = 1
    collate_fn: Callable[[list[Any]], Any] | None = None
    cache: bool | int = False

    @property
    def batches(self) -> int:
        """The length of an epoch."""
        whole, rest = divmod(len(self.dataset), self.batch_size * self.ranks)
        return whole + bool(rest and not self.drop_last)

    @property
    def images(self) -> int:
        """In an epoch, over all ranks."""
        return min(len(self.dataset), self.batches * self.batch_size * self.ranks)

    @property
    def memory_format(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format


@dataclass(frozen=True)
class Preparation:
    """A file or folder made before loading. When `cached`, `seconds` is what making it took at the time."""

    path: Path | None = None
    seconds: float = 0.0
    size: int = 0
    cached: bool = False
    disturbance: str = ""  # why `seconds` cannot be trusted

    def after(self, earlier: "Preparation") -> "Preparation":
        """With the time of what this was made from."""
        disturbance = self.disturbance or earlier.disturbance
        return replace(self, seconds=self.seconds + earlier.seconds, disturbance=disturbance)


class Batches(Protocol):
    """Each iterator is one epoch of `(images, labels)`: N x C x H x W in either memory format, and N int64."""

    def __iter__(self) -> Iterator[Any]: ...

    def __len__(self) -> int: ...


class EpochLoader:
    """A loader of `length` batches, whose iterators are `epoch(0)`, `epoch(1)` and so on."""

    def __init__(self, epoch: Callable[[int], Iterator[Any]], length: int) -> None:
        self._epochs = map(epoch, count())
        self._length = length

    def __iter__(self) -> Iterator[Any]:
        return next(self._epochs)

    def __len__(self) -> int:
        return self._length


class Contender(ABC):
    """One loader, set up for one job as its authors advise.

    The constructor is quick, and raises `UnavailableError` or `UnsupportedError`. `notes` says where the contender
    departs from the job. An iterator that is dropped in mid-epoch must stop its work.

    Args:
        job: What to load.

    Example:
        ```python
        class DeepQueue(Contender):
            def loader(self, workers):
                batching = {"shuffle": self.job.shuffle, "drop_last": self.job.drop_last, "prefetch_factor": 8}
                return DataLoader(self.job.dataset, self.job.batch_size, num_workers=workers, **batching)
        ```
    """

    shards = False  # whether it can split a job among ranks
    workers_optional = False  # whether it also runs with no workers
    collates = False  # whether it takes a collate_fn
    keeps_pixels = False  # whether preparing it stores decoded pixels, whatever the job's storage
    libraries: tuple[str, ...] = ()  # what its user imports besides torch and torchvision; a timed start includes them

    def __init__(self, job: Job) -> None:
        if job.ranks > 1 and not self.shards:
            raise UnsupportedError("This loader is not set up to split its data among ranks. Run it with ranks 1.")
        if job.collate_fn and not self.collates:
            raise UnsupportedError("This loader takes no collate_fn.")
        self.job = job
        self.notes: list[str] = []
        self._preparation: Preparation | None = None

    def note(self, text: str) -> None:
        """Add to `notes`, once."""
        if text not in self.notes:
            self.notes.append(text)

    def prepare(self) -> Preparation:
        """Make what the loader reads, or find it in the cache."""
        if self._preparation is None:
            self._preparation = self._prepare()
        return self._preparation

    def _prepare(self) -> Preparation:
        return Preparation()

    @abstractmethod
    def loader(self, workers: int) -> Batches:
        """A new loader, for the transform that the dataset has now."""

    def loader_from(self, epoch: int, workers: int) -> Batches:
        """A loader for a run that goes on at an epoch. One that cannot be set to it gets a new seed instead."""
        later = copy.copy(self)
        later.job = replace(self.job, seed=self.job.seed + 1000 * epoch)
        return later.loader(workers)

    def worker_counts(self) -> list[int]:
        """The worker counts worth trying on this machine: powers of two, and all the cores of a rank."""
        most = cores_per_rank()
        counts = sorted({2**power for power in range(most.bit_length())} | {most})
        return [0, *counts] if self.workers_optional else counts

    def warm_up(self, workers: int) -> int:
        """How many batches a new iterator gives before it is at its steady speed."""
        return max(workers, 1)

    def fused(self, loader: Any) -> bool | None:
        """Whether the whole transform runs in compiled form, for a loader that can tell."""
        return None


def require(module: str, fix: str) -> ModuleType:
    """Import a peer. A native library that is missing or mismatched counts as not installed."""
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        raise UnavailableError(f"{module} cannot be imported ({error}). {fix}") from error
