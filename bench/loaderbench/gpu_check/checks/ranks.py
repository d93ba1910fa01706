"""Ranks that load their shards onto a GPU, and average a model's gradients."""

import os
import sys
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import SkipTest

import torch
import torch.distributed as dist
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from loaderbench.gpu_check import paths
from loaderbench.gpu_check.checks.check import Check, assert_alike, expect, prepare_device
from loaderbench.gpu_check.checks.datasets import ERASED, JITTERED, MIX, SAMPLES, images, pair
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.parallel.collectives import from_first, gathered

NCCL, NCCL_ON_TWO, GLOO = "NCCL", "NCCL between two GPUs", "two ranks on gloo"
_BATCH = 8  # of all ranks


def _on_ranks(backend: str, ranks: int, path: str, device: torch.device) -> list[str]:
    if not dist.is_available() or not dist.is_backend_available(backend):
        raise SkipTest(f"this torch has no {backend}")
    if backend == "nccl" and (device.type != "cuda" or torch.cuda.device_count() < ranks):
        raise SkipTest("it needs a GPU for each rank")
    with TemporaryDirectory() as folder:
        arguments = (backend, ranks, Path(folder, "store").as_uri(), device.type != "cuda")
        torch.multiprocessing.spawn(_rank, arguments, ranks)
    return [path]


def _rank(rank: int, backend: str, ranks: int, store: str, rehearsal: bool) -> None:
    if sys.platform == "linux":
        os.environ.update(NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
    if backend == "nccl":
        torch.cuda.set_device(rank)
    dist.init_process_group(backend, store, timedelta(seconds=60), ranks, rank)
    device = prepare_device(rehearsal)
    share = _BATCH // ranks
    for transform, path in ((ERASED, paths.RESIDENT_ARRAY), (JITTERED, paths.AS_UINT8)):
        dataset = images(transform)
        whole = list(pair(dataset, _BATCH, batch_transform=MIX)[1])
        loader = TensorizedLoader(dataset, share, True, seed=0, batch_transform=MIX, distributed=True, device="cuda")
        with paths.watching() as taken:
            batches = list(loader)
        expect(path in taken, f"rank {rank} took the paths {sorted(taken)}")
        assert_alike(batches, [[field.split(share)[rank] for field in batch] for batch in whole], device)
    _check_gradients(batches[0], whole[0])
    expect(gathered(rank) == list(range(ranks)) and from_first(lambda: rank) == 0, "the ranks' values did not arrive")
    dist.destroy_process_group()


def _check_gradients(shard: list[torch.Tensor], whole: list[torch.Tensor]) -> None:
    """In float64, where a GPU rounds as the CPU does."""

    def gradient(batch: list[torch.Tensor], distributed: bool) -> torch.Tensor:
        torch.manual_seed(0)
        pixels, labels = (field.double() for field in batch)
        layer = torch.nn.Linear(pixels[0].numel(), SAMPLES).to(pixels)
        model = DistributedDataParallel(layer) if distributed else layer
        cross_entropy(model(pixels.flatten(1)), labels).backward()
        return torch.as_tensor(layer.weight.grad).cpu()

    torch.testing.assert_close(gradient(shard, True), gradient(whole, False), rtol=0, atol=1e-4)


CHECKS = {
    "ranks, one on NCCL": Check(partial(_on_ranks, "nccl", 1, NCCL), (NCCL,)),
    "ranks, two on NCCL": Check(partial(_on_ranks, "nccl", 2, NCCL_ON_TWO), (NCCL_ON_TWO,)),
    "ranks, two on gloo": Check(partial(_on_ranks, "gloo", 2, GLOO), (GLOO,)),
}
