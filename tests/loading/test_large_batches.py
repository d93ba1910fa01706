"""Batches that are written past the cache, or by several threads at once."""

import threading
import time

import numpy as np
import pytest
import torch
from torchvision import transforms as T

import loaderbench as lb
from loaderbench.loading import crew
from loaderbench.loading.transforms import plan
from tests.loading.replay import photo_like
from tests.loading.sets import assert_same, pictures
from tests.loading.test_resources import workers_alive

HEAVY = T.Compose([T.RandomResizedCrop(16), T.RandomApply([T.ColorJitter(0.4)]), T.ToTensor(), T.RandomErasing()])


@pytest.fixture
def writers(monkeypatch, eager_threads):
    """Every batch counts as one that a crew shares. Gives the thread and size of each piece that is written."""
    monkeypatch.setattr(crew, "_SHARED_BYTES", range(2**30))
    monkeypatch.setattr(crew, "_HEAD_START_BYTES", 0)
    seen, write = [], plan.Plan.write_piece

    def watched(self, images, rows, *rest):
        seen.append((threading.current_thread().name, len(rows)))
        write(self, images, rows, *rest)

    monkeypatch.setattr(plan.Plan, "write_piece", watched)
    return seen


@pytest.mark.parametrize(
    ("width", "dtype", "channels_last"),
    [
        (24, torch.float32, False),
        (24, torch.float16, True),
        (20, torch.float32, False),
        (32, torch.uint8, False),
        (48, torch.uint8, True),
    ],
)
def test_streamed_batches_have_the_stored_pixels(width, dtype, channels_last, monkeypatch):
    monkeypatch.setattr(plan, "_STREAMED_BYTES", 0)
    pixels = photo_like(width, 9, 7, width, 3)
    transform = T.Compose([T.RandomHorizontalFlip(1), T.PILToTensor()])
    loader = lb.TensorizedLoader(
        lb.ArrayDataset(pixels, np.arange(9), transform=transform), 9, dtype=dtype, channels_last=channels_last
    )
    assert torch.equal(next(iter(loader))[0], torch.from_numpy(pixels).permute(0, 3, 1, 2).flip(3).to(dtype))


@pytest.mark.parametrize(("workers", "batch_size"), [(2, 13), (3, 13), (4, 2), (4, 6)])
def test_a_crew_gives_the_batches_of_one_thread(workers, batch_size, writers):
    dataset = pictures(transform=HEAVY)
    alone = list(lb.TensorizedLoader(dataset, batch_size, True, seed=0, num_workers=0))
    writers.clear()
    assert_same(lb.TensorizedLoader(dataset, batch_size, True, seed=0, num_workers=workers), alone)
    assert sum(size for _, size in writers) == len(dataset)


def test_a_caller_that_works_between_batches_gets_them_made_ahead(writers):
    loader, batches = lb.TensorizedLoader(pictures(80), 8, seed=0, num_workers=2), []
    expected = list(loader.replay())
    writers.clear()
    for batch in loader:
        batches.append(batch)
        time.sleep(0.02)
    assert_same(batches, expected)
    assert sorted((name == "MainThread", size) for name, size in writers[:2]) == [(False, 4), (True, 4)]
    assert writers[-1][0] != "MainThread" and writers[-1][1] == 8


@pytest.mark.parametrize("taken", [1, 2])
def test_a_crew_ends_with_its_pass(taken, writers):
    """Whether the pass is dropped, or kept by a caller that stops by count."""
    batches = iter(lb.TensorizedLoader(pictures(16), 8, num_workers=2))
    for _ in range(taken):
        next(batches)
    if taken == 1:
        del batches
    deadline = time.monotonic() + 30
    while workers_alive() and time.monotonic() < deadline:
        time.sleep(0.001)
    assert not workers_alive()
    assert len({name for name, _ in writers}) == 2
