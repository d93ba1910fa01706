"""`TensorizedLoader`: DataLoader's interface over the fast paths."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

from loaderbench.jit.buffers import Buffers
from loaderbench.loading.distributed import RankSampler, deliver, join, mixes
from loaderbench.loading.explanation import Explanation
from loaderbench.loading.fetcher import Fetcher, transform_batch
from loaderbench.loading.frameworks.hooks import FrameworkHooks
from loaderbench.loading.gpu.dispatch import DeviceDispatcher, serves
from loaderbench.loading.identity import identity
from loaderbench.loading.iterator import LoaderIterator, Replay
from loaderbench.loading.output import place
from loaderbench.loading.workers.executor import Executor, Unset, config_of, explanation_of
from loaderbench.loading.workers.threads import Outcomes
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.distributed.epochs import DistributedEpochTracker
from loaderbench.sampling.distributed.sharder import is_fixed
from loaderbench.sampling.epochs import EpochTracker, check_version, checked_seed
from loaderbench.sampling.metric_samplers import PairSampler, TripletSampler
from loaderbench.sampling.position import Cursor
from loaderbench.sampling.sampler_state import Sampling
from loaderbench.sampling.training_loops import EpochStart
from loaderbench.transforms.output_format import DTYPES


class TensorizedLoader(FrameworkHooks, DataLoader[Any]):
    """A DataLoader that makes whole batches in compiled kernels, from the same dataset and transform.

    DataLoader's arguments keep their meaning. `num_workers` counts threads on the fast paths, and is chosen when left
    out. These are new:

    - `seed` fixes the order and every augmentation. None follows `generator`, or else `torch.manual_seed`.
    - `dtype` and `channels_last` set the images' type and memory format, and `device` moves whole batches.
    - `batch_transform` is called with each batch's fields, as MixUp and CutMix are.
    - `skip_bad` drops samples whose files cannot be read, and lists them in `skipped`.
    - `distributed` splits each epoch among the ranks of the process group. `batch_size` is then one rank's.
    """

    def __init__(
        self,
        dataset: Dataset[Any],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int | None = None,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        seed: int | None = None,
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
        device: torch.device | str | int | None = None,
        batch_transform: Callable[..., Any] | None = None,
        skip_bad: bool = False,
        distributed: bool = False,
        **kwargs: Any,
    ) -> None:
        if dtype is not None and dtype not in DTYPES:
            raise ValueError(f"dtype is {dtype!r}. Use one of {', '.join(map(str, DTYPES))}, or None.")
        if skip_bad and isinstance(batch_sampler, PairSampler | TripletSampler):
            raise ValueError("skip_bad would misalign pairs and triplets. Remove the bad files, or pack with skip_bad.")
        super().__init__(
            dataset,
            batch_size=batch_size,
            shuffle=shuffle,
            sampler=sampler,
            batch_sampler=batch_sampler,
            num_workers=Unset(0) if num_workers is None else num_workers,
            collate_fn=collate_fn,
            pin_memory=pin_memory,
            drop_last=drop_last,
            timeout=timeout,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
            generator=generator,
            **kwargs,
        )
        # Only now: Lightning carries what is set after DataLoader's constructor over to the loader that it rebuilds.
        self.seed, self.dtype, self.channels_last = checked_seed(seed), dtype, channels_last
        self.device = None if device is None else torch.device(device)
        self.batch_transform, self.skip_bad = batch_transform, skip_bad
        self.skipped: dict[Any, str] = {}
        self._epochs = EpochTracker(self.seed)
        self._executor = Executor(kwargs.get("prefetch_factor"))
        self._feed, self.distributed = DeviceDispatcher(), distributed
        if distributed:  # not by assignment: a loader that Lightning rebuilds has a sharding sampler already
            vars(self)["_epochs"] = join(self) or self._epochs

    @property
    def sampler(self) -> Any:
        """With `distributed`, this rank's indices as a DistributedSampler, which frameworks know to leave alone."""
        epochs = vars(self).get("_epochs")
        return RankSampler(self, epochs) if isinstance(epochs, DistributedEpochTracker) else vars(self)["sampler"]

    @sampler.setter
    def sampler(self, sampler: Any) -> None:
        vars(self)["sampler"] = sampler

    @property
    def _index_sampler(self) -> Any:
        return vars(self)["sampler"] if self.batch_sampler is None else self.batch_sampler

    @property
    def dropped(self) -> int:
        """The samples that the latest pass left out, because they were too few for another step on every rank."""
        return self._epochs.dropped if isinstance(self._epochs, DistributedEpochTracker) else 0

    @property
    def local_ranks(self) -> int | None:
        """With `distributed`, the ranks that share this process's cores."""
        return self._epochs.rendezvous.neighbours if isinstance(self._epochs, DistributedEpochTracker) else None

    def __len__(self) -> int:
        if isinstance(self._epochs, DistributedEpochTracker):
            return self._epochs.count_batches(Sampling.of(self))
        return super().__len__()

    def __iter__(self) -> Any:
        if not isinstance(self.dataset, IterableDataset):
            start = EpochStart(self, self._epochs)
            return self._announced(LoaderIterator(self, lambda: start(self._sampling())))
        return map(self._dress, super().__iter__()) if self._extras() else super().__iter__()

    def begin_epoch(self) -> tuple[Cursor, Iterator[BatchIndices]]:
        """For framework adapters: the next epoch's jobs, unloaded. Tell the cursor of each one that is handed on."""
        return self._epochs.begin(self._sampling())

    def set_epoch(self, epoch: int, batches: int = 0) -> None:
        """Choose the next iterator's epoch, the sampler's too. It passes over `batches` without loading them."""
        if batches < 0:
            raise ValueError(f"batches is {batches}. Give the number of batches to pass over, 0 or more.")
        self._epochs.set_epoch(int(epoch), int(batches))
        Sampling.of(self).set_epoch(epoch)

    @property
    def epoch(self) -> int:
        """The epoch that the next pass runs."""
        return self._epochs.next_epoch(self._sampling())

    def replay(self, epoch: int | None = None, batches: range | None = None, redraw: int = 0) -> Replay:
        """An epoch's batches, by default the next one's, exactly as its pass gives them. The loader does not move.

        `batches` picks some by number. A `redraw` above 0 keeps the samples and draws other augmentations.
        """
        if isinstance(self.dataset, IterableDataset):
            raise TypeError("An IterableDataset cannot be replayed. Use a dataset with __getitem__ and __len__.")
        if batches is not None and (batches.start < 0 or batches.step < 0):
            raise ValueError(f"batches is {batches}. Use a range that counts up from 0 or more.")
        epoch = self.epoch if epoch is None else epoch
        return Replay(self, self._epochs.replay(self._sampling(), epoch, batches, redraw))

    def batch(self, number: int, epoch: int | None = None, redraw: int = 0) -> Any:
        """One batch of `replay`."""
        for batch in self.replay(epoch, range(number, number + 1), redraw) if number >= 0 else ():
            return batch
        raise IndexError(f"The epoch has no batch {number}. They count from 0 to len(loader) - 1.")

    def state_dict(self) -> dict[str, Any]:
        """Where the loop over this loader stands, counting only the batches that were taken."""
        if isinstance(self.dataset, IterableDataset):
            return {}
        return {**self._epochs.state(self._sampling()), "dataset": identity(self.dataset)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Have the next pass go on from there."""
        if isinstance(self.dataset, IterableDataset):
            return
        check_version(state, "TensorizedLoader")
        if state["dataset"] != identity(self.dataset):
            raise ValueError(
                "The state was saved with another dataset: its length, samples or split differ. "
                "Build the same one (seed random_split), or start a new epoch with set_epoch instead."
            )
        self._epochs.restore(self._sampling(), state)

    def explain(self) -> Explanation:
        """What is fused, what runs as it is, and why."""
        if isinstance(self.dataset, IterableDataset):
            reason = "an IterableDataset is handed to DataLoader"
            return Explanation(type(self.dataset).__name__, reason, f"{self.num_workers} worker processes", ())
        return explanation_of(self, self._feed.describe(self) if serves(self.device) else None)

    def check_worker_number_rationality(self) -> None:
        """DataLoader's warning is about processes. It still comes, from the inner DataLoader, where they are used."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_iterator": None}

    def _sampling(self) -> Sampling:
        return Sampling.of(self, mixes=isinstance(self._epochs, DistributedEpochTracker) and mixes(self))

    def _extras(self) -> list[str]:
        """The arguments in use that change a batch and that DataLoader lacks."""
        names = ("dtype", "channels_last", "device", "batch_transform", "skip_bad")
        return [name for name in names if getattr(self, name) not in (None, False)]

    def _dress(self, batch: Any) -> Any:
        if self.batch_transform is not None:
            batch = transform_batch(self.batch_transform, batch)
        return place(config_of(self).output.convert(batch), False, self.device)

    def _start(self, begin: Callable[[], tuple[Cursor, Iterator[BatchIndices]]]) -> tuple[Cursor, Outcomes]:
        cursor, outcomes = self._feed.start(self, begin) if serves(self.device) else self._on_host(begin)
        if not isinstance(self._epochs, DistributedEpochTracker):
            return cursor, outcomes
        keeps_step = self.skip_bad and not is_fixed(self._index_sampler)
        stand_ins = Fetcher(config_of(self), Buffers()) if keeps_step else None
        return cursor, deliver(outcomes, stand_ins, self._epochs.watch(cursor))

    def _on_host(self, begin: Callable[[], tuple[Cursor, Iterator[BatchIndices]]]) -> tuple[Cursor, Outcomes]:
        fetcher = self._executor.fetcher(self)
        cursor, jobs = begin()
        return cursor, self._executor.run(self, fetcher, jobs)
