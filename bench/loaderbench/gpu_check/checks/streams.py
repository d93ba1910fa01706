"""Pinned memory and streams. Their faults are races, so these checks keep a stream busy and let the host run ahead."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any
from unittest import mock

import torch

from loaderbench.gpu_check import paths
from loaderbench.gpu_check.checks.check import Check, assert_alike, expect, keep_busy
from loaderbench.gpu_check.checks.datasets import CASES, ERASED, JITTERED, OWN, OwnDataset, images, pair
from loaderbench.loading.fetcher import Fetcher
from loaderbench.loading.gpu import transfer
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.loading.workers import prefetch_policy


@contextmanager
def _eager_threads() -> Iterator[None]:
    """Batches as quick as these would be made on the calling thread."""
    with (
        mock.patch.object(prefetch_policy.PrefetchPolicy, "slow", True),
        mock.patch.object(prefetch_policy, "_SLOW_IN_A_ROW", 0),
        mock.patch.object(Fetcher, "shares", False),
    ):
        yield


def _pinned(transform: Any, device: torch.device, **options: Any) -> None:
    """With `pin_memory`, and the copy that a training loop makes itself while the GPU is behind."""
    keep_busy(device)  # workers are forked with CUDA in use
    host = pair(images(transform))[1]
    copies = []
    with closing(TensorizedLoader(images(transform), 6, True, seed=0, pin_memory=True, **options)) as loader:
        for _ in range(2):
            for batch in loader:
                expect(all(field.is_pinned() for field in batch), "a batch is not pinned")
                keep_busy(device)
                copies.append([field.to(device, non_blocking=True) for field in batch])
    assert_alike(copies, [*host, *host], device)


def _pinned_by_threads(device: torch.device) -> None:
    with _eager_threads():
        _pinned(JITTERED, device, num_workers=2)
        assert_alike(*pair(images(JITTERED), num_workers=2), device)


def _workers_beside_a_resident_set(device: torch.device) -> None:
    """Each epoch forks a process that inherits CUDA tensors, pinned memory and an epoch under way."""
    resident, host = pair(images(ERASED))
    loader, expected = pair(OwnDataset(), 20, num_workers=2)
    for ours, theirs in zip(resident, host, strict=True):
        assert_alike([ours, *loader], [theirs, *expected], device)


@contextmanager
def _no_waiting() -> Iterator[None]:
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def _behind_the_step(name: str, device: torch.device) -> None:
    """The host never waits, and what it frees meanwhile is not used again before the step has read it."""
    dataset, options, _ = CASES[name]
    loader, host = pair(dataset(), **options)
    assert_alike(loader, host, device)
    copies = []
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        keep_busy(device)  # cuBLAS sets itself up for each stream
        with _no_waiting():
            for _ in range(2):
                for batch in loader:
                    keep_busy(device)
                    copies.append([field.clone() for field in batch])
    stream.synchronize()
    assert_alike(copies, [*host, *host], device)


def _read_behind_the_copy(loader: TensorizedLoader, device: torch.device) -> list[list[torch.Tensor]]:
    """Copies of an epoch's batches, each made at once though its transfer stands in a queue."""
    copies = []
    batches = iter(loader)
    for _ in range(len(loader)):
        with torch.cuda.stream(transfer.side_stream(device)):
            keep_busy(device)
        copies.append([field.clone() for field in next(batches)])
    return copies


def _behind_the_copy(name: str, device: torch.device) -> None:
    dataset, options, _ = CASES[name]
    loader, host = pair(dataset(), **options)
    for _ in range(2):  # in the first epoch, compiling and new pinned memory hold the host back
        assert_alike(_read_behind_the_copy(loader, device), host, device)


def _own_pinned_buffer(device: torch.device) -> None:
    buffer = torch.empty(4, dtype=torch.int64, pin_memory=True)

    def collate(samples: list[int]) -> list[torch.Tensor]:
        return [buffer.copy_(torch.tensor(samples))]

    numbers: Any = list(range(40))
    loader = TensorizedLoader(numbers, 4, collate_fn=collate, device="cuda")
    expected = [[part] for part in torch.arange(40).split(4)]
    assert_alike(_read_behind_the_copy(loader, device), expected, device)


_RACED = ("mixed", "tensors", "jittered, mixed", "own transform")
_FOR_WORKERS = (paths.PINNED_FOR_WORKERS,)
CHECKS = {
    "pinning, on the calling thread": Check(partial(_pinned, JITTERED, num_workers=0), (paths.PINNED_BY_CALLER,)),
    "pinning, on threads": Check(_pinned_by_threads, (paths.PINNED_BY_THREADS, paths.AS_UINT8)),
    "pinning, for workers": Check(partial(_pinned, OWN, num_workers=2, persistent_workers=True), _FOR_WORKERS),
    "pinning, beside a resident set": Check(_workers_beside_a_resident_set, (*_FOR_WORKERS, paths.RESIDENT_ARRAY)),
    "pinning, a buffer of the user's own": Check(_own_pinned_buffer, (paths.FINISHED,)),
    **{f"streams, busy step, {name}": Check(partial(_behind_the_step, name), (CASES[name].path,)) for name in _RACED},
    **{f"streams, late copy, {name}": Check(partial(_behind_the_copy, name), (CASES[name].path,)) for name in _RACED},
}
