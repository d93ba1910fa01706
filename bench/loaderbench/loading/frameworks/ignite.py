"""ignite's DeterministicEngine, which would rebuild a loader to seed and resume it."""

from collections.abc import Callable, Iterator
from typing import Any

from ignite.engine import deterministic
from torch.utils.data import IterableDataset

from loaderbench.loading.frameworks import ignite_internals
from loaderbench.loading.frameworks.patching import divert
from loaderbench.loading.frameworks.position import fresh_copy, has_chosen_epoch, start_at
from loaderbench.loading.loader import TensorizedLoader


def install() -> None:
    divert(deterministic.update_dataloader, _update_dataloader)
    divert(ignite_internals.from_iteration, _from_iteration)


def _update_dataloader(original: Callable[..., Any], dataloader: Any, new_batch_sampler: Any) -> Any:
    if not isinstance(dataloader, TensorizedLoader):
        return original(dataloader, new_batch_sampler)
    if isinstance(new_batch_sampler, deterministic.ReproducibleBatchSampler) and (
        new_batch_sampler.batch_sampler is dataloader.batch_sampler and new_batch_sampler.start_iteration is None
    ):
        return dataloader  # its order is reproducible already
    return fresh_copy(dataloader, batch_sampler=new_batch_sampler, batch_size=None, drop_last=False)


def _from_iteration(original: Callable[..., Iterator[Any]], engine: Any, iteration: int) -> Iterator[Any]:
    loader = engine.state.dataloader
    if not isinstance(loader, TensorizedLoader) or isinstance(loader.dataset, IterableDataset):
        return original(engine, iteration)
    if loader.seed is None and loader.generator is None and not loader.distributed:
        loader = fresh_copy(loader, seed=engine.state.seed)  # as a DataLoader would, it follows the engine's seed
        engine.state.dataloader = loader
    if iteration:
        epoch, batches = divmod(iteration, len(loader))
        start_at(loader, loader.epoch if has_chosen_epoch(loader) else epoch, batches)
    ignite_internals.seed_generators(engine)
    return iter(loader)
