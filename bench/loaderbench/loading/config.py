"""A loader's arguments as they stand when an epoch begins: all that making its batches depends on."""

from dataclasses import dataclass
from operator import length_hint
from typing import Any

import torch
from torch.utils.data import DataLoader

from loaderbench.loading.fetcher import FetchConfig
from loaderbench.sampling import order
from loaderbench.torch_internals import index_sampler


class Unset(int):
    """num_workers, left out. It equals DataLoader's default, and survives frameworks that rebuild a loader."""


@dataclass(frozen=True)
class LoaderConfig:
    """`loader` has DataLoader's own arguments."""

    loader: DataLoader[Any]
    fetch: FetchConfig
    device: torch.device | None
    local_ranks: int | None  # that share this process's cores, if the loader knows

    @property
    def pins(self) -> bool:
        wanted = self.loader.pin_memory or (self.device is not None and self.device.type == "cuda")
        return wanted and torch.cuda.is_available()

    @property
    def reads_ahead(self) -> bool:
        """Whether the sampler may be read early. Without workers, a user's own may steer the dataset batch by batch."""
        return self.fetch.workers or all(
            type(one) in (range, tuple) or type(one).__module__.startswith(("torch.utils.data.", "loaderbench."))
            for one in order.samplers_of(index_sampler(self.loader))
        )

    @property
    def batches(self) -> int:
        """In an epoch, or -1 if the sampler has no length."""
        return length_hint(self.loader, -1)
