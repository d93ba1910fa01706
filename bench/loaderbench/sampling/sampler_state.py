"""What a DataLoader's order depends on besides the seed: torch generators, and the epoch that samplers were told."""

from numbers import Integral
from typing import Any

import torch
from torch.utils.data import DataLoader

from loaderbench.sampling.order import samplers_of

SamplerState = dict[str, list[Any]]


def sampler_state(loader: DataLoader[Any]) -> SamplerState:
    return {
        "generators": [generator.get_state() for generator in _generators(loader)],
        "epochs": [int(sampler.epoch) for sampler in _counting_samplers(loader)],
    }


def restore_generators(loader: DataLoader[Any], state: SamplerState) -> None:
    generators = _generators(loader)
    if len(generators) != len(state["generators"]):
        raise ValueError("The state was saved by a loader with another generator or sampler. Build this one alike.")
    for generator, saved in zip(generators, state["generators"], strict=True):
        generator.set_state(saved.cpu())


def restore_samplers(loader: DataLoader[Any], state: SamplerState) -> None:
    restore_generators(loader, state)
    for sampler, epoch in zip(_counting_samplers(loader), state["epochs"], strict=False):
        sampler.set_epoch(epoch)


def rank(loader: DataLoader[Any]) -> int:
    """A sharding sampler's rank, which gives each shard augmentations of its own."""
    ranks = (getattr(sampler, "rank", None) for sampler in samplers_of(loader._index_sampler))
    return next((rank for rank in ranks if isinstance(rank, int)), 0)


def _counting_samplers(loader: DataLoader[Any]) -> list[Any]:
    samplers = samplers_of(loader._index_sampler)
    return [one for one in samplers if hasattr(one, "set_epoch") and isinstance(getattr(one, "epoch", None), Integral)]


def _generators(loader: DataLoader[Any]) -> list[torch.Generator]:
    held = [value for one in samplers_of(loader._index_sampler) for value in getattr(one, "__dict__", {}).values()]
    return [value for value in (loader.generator, *held) if isinstance(value, torch.Generator)]
