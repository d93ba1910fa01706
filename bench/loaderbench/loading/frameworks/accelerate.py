"""Accelerate, which would rebuild a loader as a plain DataLoader. All that is used of its private API is here.

Accelerate prepares a plain DataLoader with the loader's arguments, and so decides the sharding and the placement, and
tracks the end of the epoch. The batches that it then hands out are made by the loader.
"""

import copy
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import torch
from accelerate import Accelerator, data_loader, utils
from accelerate.state import GradientState, PartialState
from torch.utils.data import DataLoader, IterableDataset

from loaderbench.loading.frameworks.patching import caller_module, divert
from loaderbench.loading.frameworks.position import fresh_copy, leave_finished_epoch, rewind, start_at
from loaderbench.loading.frameworks.sharded_epoch import ShardedEpoch
from loaderbench.loading.frameworks.wrappers import LoaderWrapper, MappedLoader
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.system.process_group import on_many_ranks
from loaderbench.torch_internals import PERSISTENT_ITERATOR, tree_leaves, tree_map, tree_map_only
from loaderbench.transforms.output_format import Format


def install() -> None:
    divert(data_loader.prepare_data_loader, _prepare)
    divert(data_loader.skip_first_batches, _skip_first_batches)
    divert(Accelerator.gather_for_metrics, _gather_for_metrics)


class PreparedLoader(LoaderWrapper):
    """What `accelerator.prepare` returns for a TensorizedLoader."""

    use_stateful_dataloader = True  # has save_state and load_state include it, so that no epoch is repeated

    def __init__(self, prepared: Any, loader: TensorizedLoader, resumes_mid_epoch: bool) -> None:
        super().__init__(prepared, loader)
        self.loader = loader
        self._prepared = prepared
        self._plain = prepared.base_dataloader
        self._resumes_mid_epoch = resumes_mid_epoch
        samplers = (self._plain.batch_sampler, self._plain.sampler)
        self._shard: Any = next((one for one in samplers if isinstance(one, data_loader.BatchSamplerShard)), None)
        self._dispatches = isinstance(prepared, data_loader.DataLoaderDispatcher)

    @property
    def batches_per_step(self) -> int:
        """How many of the loader's batches the processes take together."""
        if self._dispatches:
            return 1 if self._prepared.split_batches or self._prepared.submesh_tp else PartialState().num_processes
        return 1 if self._shard is None or self._shard.split_batches else int(self._shard.num_processes)

    def __iter__(self) -> Any:
        leave_finished_epoch(self.loader)
        pads = self._dispatches or self._shard is not None
        epoch = ShardedEpoch(self.loader, self._shard, self.batches_per_step, pads)
        self._prepared.iteration = self.loader.epoch
        self._prepared.base_dataloader = _BaseLoader(self._plain, epoch, contiguous=self._dispatches)
        try:
            yield from self._steps(epoch)
        finally:
            self._prepared.base_dataloader = self._plain

    def _steps(self, epoch: ShardedEpoch) -> Iterator[Any]:
        prepared = self._prepared
        layout = Format(channels_last=self._dispatches and self.loader.channels_last)
        for number, batch in enumerate(prepared):
            if number == 0 and epoch.repeats_first_step:
                continue
            epoch.take_step()
            if prepared.end_of_dataloader:
                epoch.take_rest()
                self._mark_padding(epoch)
            if self.loader.skip_bad and self._shard is not None:
                prepared.own_samples = epoch.count_own_samples()
            yield layout.convert(batch)
        epoch.end()

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)
        self._prepared.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self._resumes_mid_epoch or caller_module() != "accelerate.checkpointing":
            self.loader.load_state_dict(state)
            return
        try:
            self.loader.load_state_dict(state)
        except ValueError as error:  # with a DataLoader too, a run may go on with other data
            warnings.warn(f"load_state leaves this loader as it is. {error}", stacklevel=2)
        else:
            rewind(self.loader, state)  # the script skips the batches that it has had

    def _mark_padding(self, epoch: ShardedEpoch) -> None:
        """Accelerate goes by the dataset's length, which is wrong for a sampler of a part, or a resumed epoch."""
        if not self._dispatches and getattr(self.loader.batch_sampler, "batch_size", None):
            self._prepared.remainder = sum(map(len, epoch.step)) % self._prepared.total_batch_size


class _BaseLoader(LoaderWrapper):
    """Takes the plain DataLoader's place inside what Accelerate prepared."""

    def __init__(self, plain: DataLoader[Any], epoch: ShardedEpoch, contiguous: bool) -> None:
        super().__init__(plain)
        self._epoch = epoch
        self._contiguous = contiguous  # a broadcast sends memory as it lies

    def __iter__(self) -> Any:
        batches = self._epoch.begin()
        if self._contiguous:
            return map(partial(tree_map_only, torch.Tensor, torch.Tensor.contiguous), batches)
        return batches


class SkippingLoader(LoaderWrapper):
    """What `skip_first_batches` returns: the loader's next epoch, from a later batch on."""

    def __init__(self, loader: TensorizedLoader | PreparedLoader, count: int) -> None:
        super().__init__(loader)
        self.loader = loader
        self.count = count

    def __len__(self) -> int:
        return max(len(self.loader) - self.count, 0)

    def __iter__(self) -> Any:
        loader = self.loader
        if isinstance(loader.dataset, IterableDataset):
            yield from islice(loader, self.count, None)
            return
        source = loader.loader if isinstance(loader, PreparedLoader) else loader
        per_step = loader.batches_per_step if isinstance(loader, PreparedLoader) else 1
        if leave_finished_epoch(source) and self.count and not len(self):
            return  # the script means the epoch that the state was saved in
        start_at(source, source.epoch, self.count * per_step)
        yield from loader


def _prepare(original: Callable[..., Any], dataloader: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(dataloader, LoaderWrapper):
        return _prepare_again(partial(_prepare, original), dataloader, args, kwargs)
    if not isinstance(dataloader, TensorizedLoader):
        return original(dataloader, *args, **kwargs)
    loader = dataloader
    options = inspect.signature(original).bind(loader, *args, **kwargs).arguments
    options["dataloader"] = plain = _plain_copy(loader)
    if isinstance(loader.dataset, IterableDataset):
        return _with_options(original(**options), loader)

    resumes_mid_epoch = options.pop("use_stateful_dataloader", False)
    if PartialState().num_processes == 1:
        options["dispatch_batches"] = False
    elif options.get("dispatch_batches") and loader.skip_bad:
        raise ValueError("dispatch_batches=True cannot split the shorter batches of skip_bad. Leave out one of them.")
    sampler = data_loader.get_sampler(plain)
    lacks_generator = getattr(sampler, "generator", False) is None
    prepared = original(**options)
    if lacks_generator:
        sampler.generator = None  # Accelerate gave it one, but the order is to follow the loader's seed
    if not isinstance(prepared, data_loader.DataLoaderAdapter):
        warnings.warn("On XLA devices the loader runs as a plain DataLoader, without seed or skip_bad.", stacklevel=2)
        return _with_options(prepared, loader)
    return PreparedLoader(prepared, _shared_by_all(loader, plain), resumes_mid_epoch)


def _with_options(prepared: Any, loader: TensorizedLoader) -> Any:
    """A plain loader that Accelerate prepared, whose batches get the loader's dtype, batch_transform and so on."""
    return MappedLoader(prepared, loader.finish_batch) if loader.changes_batches else prepared


def _prepare_again(prepare: Callable[..., Any], wrapper: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(wrapper, SkippingLoader) and isinstance(wrapper.loader, TensorizedLoader):
        prepared = prepare(wrapper.loader, *args, **kwargs)
        if not isinstance(prepared, PreparedLoader) or prepared.batches_per_step > 1:
            raise ValueError("The skipped batches cannot be shared out. Call skip_first_batches after prepare().")
        return SkippingLoader(prepared, wrapper.count)
    return wrapper


def _plain_copy(loader: TensorizedLoader) -> DataLoader[Any]:
    """A plain DataLoader with the same arguments, which Accelerate may change."""
    plain = object.__new__(DataLoader)
    vars(plain).update(vars(loader), batch_sampler=copy.copy(loader.batch_sampler), **{PERSISTENT_ITERATOR: None})
    if loader.batch_sampler is None:
        vars(plain)["sampler"] = copy.copy(plain.sampler)
    return plain


def _shared_by_all(loader: TensorizedLoader, plain: DataLoader[Any]) -> TensorizedLoader:
    """The loader, or a copy, that gives all processes the same whole epochs for Accelerate to shard."""
    state = loader.state_dict()
    sampler = data_loader.get_sampler(plain)
    if isinstance(sampler, data_loader.SeedableRandomSampler) and loader.seed is None and not state["position"]:
        sampler.generator = sampler.generator or torch.Generator()
        order = {
            "batch_sampler": plain.batch_sampler,
            "sampler": plain.sampler if plain.batch_sampler is None else sampler,
        }
        loader = fresh_copy(loader, seed=sampler.initial_seed, **order)
        if state["epoch"]:
            start_at(loader, state["epoch"], 0)
    elif loader.distributed:
        loader = fresh_copy(loader)
        loader.load_state_dict(state)
    if PartialState().num_processes > 1:
        state = loader.state_dict()
        (first,) = utils.broadcast_object_list([state])
        loader.load_state_dict({**first, "dataset": state["dataset"]})
    return loader


def _skip_first_batches(original: Callable[..., Any], dataloader: Any, num_batches: int = 0) -> Any:
    if isinstance(dataloader, MappedLoader):
        return MappedLoader(_skip_first_batches(original, dataloader.loader, num_batches), dataloader.function)
    if isinstance(dataloader, SkippingLoader):
        return SkippingLoader(dataloader.loader, dataloader.count + num_batches)
    if isinstance(dataloader, TensorizedLoader | PreparedLoader):
        return SkippingLoader(dataloader, max(num_batches, 0))
    return original(dataloader, num_batches)


def _gather_for_metrics(
    original: Callable[..., Any], accelerator: Accelerator, input_data: Any, use_gather_object: bool = False
) -> Any:
    """Accelerate's own gathering cannot take batches that differ in length, as those of `skip_bad` do."""
    count = getattr(accelerator.gradient_state.active_dataloader, "own_samples", None)
    if count is None:
        return original(accelerator, input_data, use_gather_object)
    if use_gather_object or not all(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(input_data)):
        return utils.gather_object(input_data[:count])

    def gather(tensor: torch.Tensor) -> torch.Tensor:
        rows = torch.atleast_1d(tensor)[:count]
        counts = accelerator.gather(torch.tensor([len(rows)], device=rows.device)).tolist()
        padding = rows.new_zeros(max(*counts, 1) - len(rows), *rows.shape[1:])
        parts = accelerator.gather(torch.cat([rows, padding])).chunk(len(counts))
        return torch.cat([part[:length] for part, length in zip(parts, counts, strict=True)])

    return tree_map(gather, input_data)


class _EpochEnd:
    """What Accelerate asks of the loader that is being read."""

    end_of_dataloader = False
    remainder = 0
    own_samples: int | None = None


def with_epoch_end(loader: TensorizedLoader, batches: Iterator[Any]) -> Iterator[Any]:
    """A loader that shards or places its own batches need not be prepared, and still ends an accumulation."""
    if not (loader.distributed or loader.device is not None) or not GradientState._shared_state:
        return batches
    needed = GradientState().num_steps > 1 or (loader.distributed and on_many_ranks())
    return _marking_last_batch(loader, batches) if needed else batches


def _marking_last_batch(loader: TensorizedLoader, batches: Iterator[Any]) -> Iterator[Any]:
    state = GradientState()
    if state.in_dataloader and not isinstance(state.active_dataloader, _EpochEnd):
        yield from batches  # a prepared loader decides
        return
    epoch_end = _EpochEnd()
    if loader.distributed and on_many_ranks():
        epoch_end.own_samples = sys.maxsize  # its last batches differ in length, and nothing pads them
    state._add_dataloader(epoch_end)
    try:
        left = None
        for batch in batches:
            left = len(loader) - loader.state_dict()["batches"] if left is None else left - 1
            epoch_end.end_of_dataloader = left <= 0
            yield batch
    finally:
        if GradientState._shared_state:
            state._remove_dataloader(epoch_end)
