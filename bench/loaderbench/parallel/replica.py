"""One model on every rank, with the wait for the other ranks kept out of the step's time."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed import GradBucket
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel

from loaderbench.diagnosis.profiler import OTHER_RANKS, TimeProfiler
from loaderbench.parallel.collectives import rank_count


def distribute(network: nn.Module, profiler: TimeProfiler | None = None, **options: Any) -> nn.Module:
    """The module to train: `DistributedDataParallel(network, **options)`, or on one rank the network itself.

    `backward()` returns only when the slowest rank has its gradients, so every rank's step would seem equally long.
    The time from a rank's last gradient to the end of the exchange goes to the profiler's "other ranks" instead.
    """
    if rank_count() == 1:
        return network
    replica = DistributedDataParallel(network, **options)
    replica.broadcast_buffers = False  # that would be a second, unseen wait in each step: see share_buffers
    if profiler is not None:
        replica.register_comm_hook(profiler, _timed_exchange)
    return replica


def _timed_exchange(profiler: TimeProfiler, bucket: GradBucket) -> torch.futures.Future[Tensor]:
    exchange = allreduce_hook(None, bucket)  # type: ignore[arg-type]
    if bucket.is_last():  # the earlier ones overlap the rest of the backward pass
        profiler.wait_in(OTHER_RANKS, exchange.wait)
    return exchange


def share_buffers(network: nn.Module) -> None:
    """Give every rank the batch norm statistics of rank 0, so that all evaluate the model that is saved."""
    if rank_count() > 1:
        for buffer in network.buffers():
            torch.distributed.broadcast(buffer, 0)
