"""Resuming and replaying."""

import io
import json
import random
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DistributedSampler, Subset, TensorDataset, WeightedRandomSampler
from torchvision import transforms as T
from torchvision.transforms import v2

import loaderbench as lb
from tests.loading.sets import KINDS, Noisy, assert_same, labels, pictures


class Shuffled:
    """A user's batch sampler, with batches of uneven size, that draws as it goes."""

    def __iter__(self):
        order = np.random.permutation(40).tolist()
        for start, end in [(0, 9), (9, 12), (12, 30), (30, 35), (35, 40)]:
            yield random.sample(order[start:end], end - start)


class Unrepeatable:
    def __iter__(self):
        return iter(np.random.default_rng().permutation(40))


ORDERS = {
    "shuffle": lambda: {"batch_size": 8, "shuffle": True},
    "generator": lambda: {"batch_size": 8, "shuffle": True, "generator": torch.Generator().manual_seed(4)},
    "weighted": lambda: {"batch_size": 8, "sampler": WeightedRandomSampler(range(40), 40)},
    "custom": lambda: {"batch_sampler": Shuffled()},
    "mixup": lambda: {"batch_size": 8, "shuffle": True, "batch_transform": v2.MixUp(num_classes=40)},
}


def saved(loader):
    """The state, through a file that is opened without trusting it."""
    file = io.BytesIO()
    torch.save(loader.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def stream(loader, count):
    batches = []
    while len(batches) < count:
        batches += islice(loader, count - len(batches))
    return batches


@pytest.mark.parametrize("taken", [0, 2, 5, 7, 10])
@pytest.mark.parametrize(
    ("kind", "order"), [*(("fused", name) for name in ORDERS), ("mixed", "shuffle"), ("general", "custom")]
)
def test_resuming_gives_the_uninterrupted_stream(kind, order, taken, any_threads):
    def make(seed):
        torch.manual_seed(seed), np.random.seed(seed), random.seed(seed)
        return lb.TensorizedLoader(KINDS[kind](), **ORDERS[order]())

    whole = stream(make(0), 16)
    interrupted = make(0)
    stream(interrupted, taken)
    state = saved(interrupted)
    resumed = make(1)
    resumed.load_state_dict(state)
    assert_same(stream(resumed, 16 - taken), whole[taken:])


def test_resuming_loads_no_earlier_sample_and_allows_another_batch_size():
    seen = []
    first = lb.TensorizedLoader(pictures(), 8, shuffle=True, seed=0)
    whole = list(first)
    first.set_epoch(0)
    stream(first, 3)
    resumed = lb.TensorizedLoader(pictures(target_transform=lambda label: seen.append(label) or label), 5, shuffle=True)
    resumed.load_state_dict(saved(first))
    resumed.set_epoch(0)
    assert torch.equal(torch.cat([images for images, _ in resumed]), torch.cat([images for images, _ in whole[3:]]))
    assert seen == labels(whole[3:])


def test_state_counts_batches_taken_from_worker_processes():
    loader = lb.TensorizedLoader(Noisy(), 4, shuffle=True, seed=0, num_workers=2)
    batches = iter(loader)
    next(batches)
    resumed = lb.TensorizedLoader(Noisy(), 4, shuffle=True)
    resumed.load_state_dict(saved(loader))
    assert_same(resumed, batches)


def test_a_distributed_samplers_epoch_is_restored():
    first, resumed = (lb.TensorizedLoader(pictures(), 4, sampler=DistributedSampler(range(40), 2, 1)) for _ in range(2))
    first.set_epoch(3)
    batches = iter(first)
    next(batches)
    resumed.load_state_dict(saved(first))
    assert_same(resumed, batches)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (pictures(), pictures(41)),
        (pictures(), pictures(seed=1)),
        (pictures(), Noisy()),
        (Subset(pictures(), range(20)), Subset(pictures(), range(20, 40))),
        (TensorDataset(torch.zeros(4)), TensorDataset(torch.ones(4))),
    ],
)
def test_another_data_sets_state_is_refused(a, b):
    with pytest.raises(ValueError, match="another dataset"):
        lb.TensorizedLoader(b).load_state_dict(lb.TensorizedLoader(a).state_dict())


def test_a_sampler_that_cannot_repeat_itself_is_reported():
    loader = lb.TensorizedLoader(pictures(), 8, sampler=Unrepeatable())
    with pytest.raises(ValueError, match="new order on each reading"):
        loader.replay()
    stream(loader, 2)
    loader.load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="does not repeat"):
        list(loader)


def ramps():
    pixels = (np.arange(12 * 6 * 6) % 251).astype(np.uint8).reshape(12, 6, 6)
    transform = T.Compose([T.RandomHorizontalFlip(), T.RandomCrop(2), T.PILToTensor()])
    return lb.TensorizedLoader(lb.ArrayDataset(pixels, np.arange(12), transform=transform), 4, shuffle=True)


def test_a_state_of_version_1_still_resumes_its_stream():
    stored = json.loads((Path(__file__).parent / "state-version-1.json").read_text())
    loader = ramps()
    loader.load_state_dict(stored["state"])
    assert [[field.flatten().tolist() for field in batch] for batch in loader] == stored["rest"]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("kind", "order"), [*(("fused", name) for name in ORDERS), ("general", "shuffle")])
def test_a_replay_is_the_epoch_before_during_and_after_it(kind, order, workers, any_threads):
    loader = lb.TensorizedLoader(KINDS[kind](), seed=0, num_workers=workers, **ORDERS[order]())
    list(loader)
    ahead = list(loader.replay())
    assert loader.epoch == 1
    epoch = []
    for number, batch in enumerate(loader):
        epoch.append(batch)
        if number == 2:
            assert_same(loader.replay(1, range(2, 4)), ahead[2:4])
    assert_same(epoch, ahead)
    list(loader)
    assert_same([loader.batch(4, epoch=1)], ahead[4:])
    assert loader.epoch == 3


def test_a_redraw_keeps_the_samples_and_changes_their_augmentation():
    loader = lb.TensorizedLoader(pictures(), 8, shuffle=True, seed=0)
    locked, redrawn, again = (list(loader.replay(7, redraw=redraw)) for redraw in (0, 1, 2))
    assert labels(locked) == labels(redrawn) == labels(again)
    assert len(torch.stack([batches[0][0] for batches in (locked, redrawn, again)]).unique(dim=0)) == 3


def test_replay_after_resuming_at_the_end_of_an_epoch():
    first, resumed = (lb.TensorizedLoader(pictures(), **ORDERS["generator"]()) for _ in range(2))
    stream(first, 5)
    resumed.load_state_dict(saved(first))
    assert resumed.epoch == 1
    assert_same(resumed.replay(), first)


def test_what_cannot_be_replayed():
    loader = lb.TensorizedLoader(pictures(), **ORDERS["generator"]())
    with pytest.raises(ValueError, match="epoch 5"):
        loader.replay(5)
    with pytest.raises(IndexError, match="no batch 5"):
        loader.batch(5)
