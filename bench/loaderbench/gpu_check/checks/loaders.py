"""The whole loader with device="cuda", against the same loader without a device."""

import os
import pickle
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import SkipTest, mock

import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

from loaderbench.gpu_check import paths
from loaderbench.gpu_check.checks.check import Check, assert_alike, expect
from loaderbench.gpu_check.checks.datasets import CASES, ERASED, FLIPPED, JITTERED, OWN, images, pair, tensors
from loaderbench.loading.gpu.device_cache import LIMIT_VARIABLE
from loaderbench.loading.loader import TensorizedLoader
from loaderbench.measuring import synthetic
from loaderbench.system import file_stamps


def check_case(name: str, device: torch.device) -> None:
    dataset, options, _ = CASES[name]
    loader, host = pair(dataset(), **options)
    kept = [*loader, *loader]
    assert_alike(kept, [*host, *host], device)
    if options.get("channels_last"):
        expect(all(batch[0].is_contiguous(memory_format=torch.channels_last) for batch in kept), "not channels-last")


def _like_torchvision(device: torch.device) -> None:
    dataset = images(T.Compose([T.CenterCrop(16), T.ToTensor(), T.Normalize([0.5], [0.25])]))
    assert_alike(TensorizedLoader(dataset, 7, device="cuda"), DataLoader(dataset, 7), device)


def _without_room(device: torch.device) -> None:
    with mock.patch.dict(os.environ, {LIMIT_VARIABLE: "0"}):
        assert_alike(*pair(images(ERASED)), device)


@contextmanager
def _photos() -> Iterator[ImageFolder]:
    with TemporaryDirectory() as folder:
        root = synthetic.folder(Path(folder), 8, 48, 64)
        time.sleep(file_stamps.SETTLED_NANOSECONDS / 1e9 + 0.1)  # until then, a file is read again in each epoch
        stamp = file_stamps.stamp_of(root)
        if stamp is None or not file_stamps.is_telling(stamp):
            raise SkipTest("the temporary folder's file system keeps no time of change. Set TMPDIR to a local disk")
        yield ImageFolder(root, T.Compose([T.Resize(24), T.CenterCrop(22), T.RandomCrop(20, padding=2), FLIPPED]))


def _kept_pixels(device: torch.device) -> None:
    with _photos() as dataset:
        loader = pair(dataset, 3)[0]
        host = pair(dataset, 3, cache=False)[1]
        with closing(loader):
            for _ in range(3):
                assert_alike(loader, host, device)


def _resuming(transform: Any, device: torch.device) -> None:
    loader, host = pair(images(transform))
    expected = list(host)
    assert_alike([loader.batch(3, epoch=0)], expected[3:4], device)
    taken = list(islice(loader, 2))
    for other in (pickle.loads(pickle.dumps(loader)), pair(loader.dataset)[0]):
        other.load_state_dict(loader.state_dict())
        assert_alike([*taken, *other], expected, device)


def _edits(device: torch.device) -> None:
    dataset = images(ERASED)
    loader, host = pair(dataset)
    assert_alike(loader, host, device)
    dataset.data[7] //= 2
    for number, (ours, theirs) in enumerate(zip(loader, host, strict=True)):
        assert_alike([ours], [theirs], device)
        if number == 2:
            dataset.targets[:] += 1


def _after_inference_mode(device: torch.device) -> None:
    """As when validation comes first: what that uploads then serves training."""
    for dataset in (images(ERASED), tensors()):
        loader, host = pair(dataset)
        with torch.inference_mode():
            assert_alike(loader, host, device)
        batches = list(loader)
        expect(not any(field.is_inference() for batch in batches for field in batch), "autograd refuses such a batch")
        assert_alike(batches, host, device)


def _tensors_on_the_gpu(device: torch.device) -> None:
    there = TensorDataset(*(tensor.to(device) for tensor in tensors().tensors))
    assert_alike(pair(there)[0], pair(tensors())[1], device)


class _Stream(IterableDataset[Any]):
    def __iter__(self) -> Iterator[Any]:
        return ((torch.full((3, 4, 4), float(number)), number) for number in range(20))


def _iterable(device: torch.device) -> None:
    assert_alike(TensorizedLoader(_Stream(), 6, device="cuda"), DataLoader(_Stream(), 6), device)


def _second_gpu(device: torch.device) -> None:
    if device.type != "cuda" or torch.cuda.device_count() < 2:
        raise SkipTest("it needs two GPUs")
    other = torch.device("cuda", 1)
    for transform, workers in ((ERASED, 0), (JITTERED, 0), (OWN, 1)):
        loader = TensorizedLoader(images(transform), 6, True, seed=0, device=other, num_workers=workers)
        assert_alike(loader, pair(images(transform))[1], other)


def _paths_of(name: str) -> tuple[str, ...]:
    path = CASES[name].path
    return (path, paths.MIXING) if name.endswith("mixed") else (path,)


CHECKS = {
    "loader, against torchvision": Check(_like_torchvision, (paths.RESIDENT_ARRAY,)),
    **{f"loader, {name}": Check(partial(check_case, name), _paths_of(name)) for name in CASES},
    "loader, no room on the GPU": Check(_without_room, (paths.AS_UINT8,)),
    "loader, photos and their kept pixels": Check(_kept_pixels, (paths.AS_UINT8, paths.KEPT_PIXELS)),
    "loader, resuming resident": Check(partial(_resuming, ERASED), (paths.RESIDENT_ARRAY,)),
    "loader, resuming streamed": Check(partial(_resuming, JITTERED), (paths.AS_UINT8,)),
    "loader, edits of the dataset": Check(_edits, (paths.RESIDENT_ARRAY, paths.FINISHED)),
    "loader, after inference mode": Check(_after_inference_mode, (paths.RESIDENT_ARRAY, paths.RESIDENT_TENSORS)),
    "loader, tensors that are on the GPU": Check(_tensors_on_the_gpu),
    "loader, IterableDataset": Check(_iterable),
    "loader, a GPU that is not the current one": Check(_second_gpu),
}
