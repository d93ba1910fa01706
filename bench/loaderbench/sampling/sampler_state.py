"""What an order depends on besides the seed: the samplers, their torch generators, and the epoch they were told."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import torch

from loaderbench.sampling.order import samplers_of
from loaderbench.torch_internals import index_sampler

SamplerState = dict[str, list[Any]]


@dataclass(frozen=True)
class Sampling:
    """How a loader chooses its samples. `index_sampler` gives lists of indices if `batched`, and else single ones."""

    index_sampler: Any
    batched: bool = True
    generator: torch.Generator | None = None
    persistent_workers: bool = False
    dataset: Any = None
    mixes: bool = False  # whether batches go to MixUp or CutMix

    @classmethod
    def of(cls, loader: Any, mixes: bool = False) -> "Sampling":
        """That of a DataLoader."""
        batched = loader.batch_sampler is not None
        return cls(index_sampler(loader), batched, loader.generator, loader.persistent_workers, loader.dataset, mixes)

    @property
    def rank(self) -> int:
        """A sharding sampler's rank, which gives each shard augmentations of its own."""
        ranks = (getattr(sampler, "rank", None) for sampler in samplers_of(self.index_sampler))
        return next((rank for rank in ranks if isinstance(rank, int)), 0)

    @property
    def generators(self) -> list[torch.Generator]:
        held = [value for one in samplers_of(self.index_sampler) for value in getattr(one, "__dict__", {}).values()]
        return [value for value in (self.generator, *held) if isinstance(value, torch.Generator)]

    def set_epoch(self, epoch: int) -> None:
        for sampler in samplers_of(self.index_sampler):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)

    def state(self) -> SamplerState:
        return {
            "generators": [generator.get_state() for generator in self.generators],
            "epochs": [int(sampler.epoch) for sampler in self._counting_samplers()],
        }

    def restore_generators(self, state: SamplerState) -> None:
        generators = self.generators
        if len(generators) != len(state["generators"]):
            raise ValueError("The state was saved by a loader with another generator or sampler. Build this one alike.")
        for generator, saved in zip(generators, state["generators"], strict=True):
            generator.set_state(saved.cpu())

    def restore(self, state: SamplerState) -> None:
        self.restore_generators(state)
        for sampler, epoch in zip(self._counting_samplers(), state["epochs"], strict=False):
            sampler.set_epoch(epoch)

    def _counting_samplers(self) -> list[Any]:
        told = [one for one in samplers_of(self.index_sampler) if hasattr(one, "set_epoch")]
        return [one for one in told if isinstance(getattr(one, "epoch", None), Integral)]
