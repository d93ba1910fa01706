import importlib.util

import numpy as np
import pytest
import torch
from torchvision import transforms

import loaderbench as lb
from loaderbench.contenders import make_contender
from loaderbench.contenders.contender import Job, UnsupportedError
from loaderbench.contenders.locking import CACHES, CANNOT_LOCK, can_lock, replaying_loader


def numbered_job():
    """Each label is the sample's index."""
    pixels = np.random.default_rng(0).integers(0, 256, (30, 8, 8, 3), dtype=np.uint8)
    transform = transforms.Compose([transforms.RandomHorizontalFlip(), transforms.ToTensor()])
    return Job(lb.ArrayDataset(pixels, np.arange(30), transform=transform), 8, shuffle=True)


def joined(batches):
    return [torch.cat(field) for field in zip(*([each.clone() for each in batch] for batch in batches), strict=True)]


@pytest.mark.parametrize("name", ["stock", "tensorized", "ffcv"])
def test_every_pass_has_the_same_samples_and_all_but_ffcv_the_same_augmentation(name):
    if name == "ffcv" and not importlib.util.find_spec("ffcv"):
        pytest.skip("FFCV is not installed")
    contender = make_contender(name, numbered_job())
    loader = replaying_loader(contender, 1, locking=True)
    images, labels = joined(loader.replay(1))
    assert sorted(labels.tolist()) == list(range(30)) and not torch.equal(joined(loader.replay(2))[1], labels)

    again, redrawn = joined(loader.replay(1, range(1, 4))), joined(loader.replay(1, redraw=1))
    assert torch.equal(again[1], labels[8:]) and torch.equal(redrawn[1], labels)
    assert not torch.equal(redrawn[0], images)
    assert torch.equal(again[0], images[8:]) == can_lock(loader) == (name != "ffcv")
    assert (CANNOT_LOCK in contender.notes, CACHES in contender.notes) == (name == "ffcv", name == "stock")


@pytest.mark.parametrize(("locking", "expected"), [(True, 30), (False, 60)])
def test_stock_transforms_a_locked_epoch_once_and_leaves_the_callers_generator_alone(locking, expected):
    job, calls, before = numbered_job(), [], torch.get_rng_state()
    job.dataset.transform.transforms.append(lambda image: calls.append(1) or image)
    loader = replaying_loader(make_contender("stock", job), 0, locking)
    for numbers in (range(2), range(2, 4), None):
        list(loader.replay(0, numbers))
    assert len(calls) == expected and torch.equal(torch.get_rng_state(), before)


def test_a_contender_without_an_order_is_unsupported():
    with pytest.raises(UnsupportedError, match="Use stock, tensorized or ffcv"):
        replaying_loader(make_contender("replay", numbered_job()), 0, locking=True)
