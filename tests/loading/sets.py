"""Small datasets, and ways to compare streams of batches."""

import random

import numpy as np
import torch
from torch.utils._pytree import tree_flatten
from torch.utils.data import Dataset
from torchvision import transforms as T
from torchvision.transforms import v2

import loaderbench as lb
from tests.loading.replay import photo_like

V2_PARAMS, V2_TRANSFORM = (
    ("make_params", "transform") if hasattr(v2.Transform, "make_params") else ("_get_params", "_transform")
)
PLAIN = T.Compose([T.CenterCrop(16), T.ToTensor(), T.Normalize([0.5], [0.25])])
AUGMENT = T.Compose([T.RandomHorizontalFlip(), T.RandomCrop(20, padding=4), T.ToTensor()])


def pictures(count=40, transform=AUGMENT, seed=0, **options):
    """Each image's label is its index."""
    return lb.ArrayDataset(photo_like(seed, count, 20, 20, 3), np.arange(count), transform=transform, **options)


def add_noise(image):
    return image + torch.rand(()) + np.random.rand() + random.random()


NOISY = T.Compose([T.RandomCrop(20, padding=4), T.ToTensor(), add_noise, T.RandomVerticalFlip()])


class Noisy(Dataset):
    """A user's own dataset, which draws from all three global generators."""

    def __init__(self, count=40):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return torch.tensor([torch.rand(()), np.random.rand(), random.random()]), index


KINDS = {"fused": pictures, "mixed": lambda: pictures(transform=NOISY), "general": Noisy}


def labels(batches):
    return [label for batch in batches for label in batch[1].tolist()]


def assert_same(ours, theirs, tolerance=0.0):
    """The same structure, types, shapes and values."""
    (our_leaves, our_structure), (their_leaves, their_structure) = tree_flatten(list(ours)), tree_flatten(list(theirs))
    assert our_structure == their_structure
    for a, b in zip(our_leaves, their_leaves, strict=True):
        assert type(a) is type(b)
        if isinstance(a, torch.Tensor):
            torch.testing.assert_close(a, b, rtol=0, atol=tolerance)
        else:
            assert np.array_equal(a, b)
