import json

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset, SubsetRandomSampler
from torchvision import transforms as T

import loaderbench as lb
from tests.diagnosis.trials.planted import bgr
from tests.diagnosis.trials.scenes import SIDE, Mapped, augmented, hidden, normalised, shuffled, train_set


def many(transform):
    return train_set(transform, 400)


CASES = {
    "tensorized, in another order": (lambda: lb.TensorizedLoader(train_set(), 50, shuffle=True), []),
    "stored in another order": (lambda: shuffled(Subset(train_set(), np.random.default_rng(0).permutation(160))), []),
    "rounding": (lambda: shuffled(Mapped(train_set(), lambda _, x, y: (x + 1e-3, y))), []),
    "one pixel": (
        lambda: shuffled(Mapped(train_set(), lambda i, x, y: (x + (i == 9) * (x == x.max()), y))),
        ["pixels"],
    ),
    "BGR": (lambda: shuffled(train_set(normalised(bgr))), ["pixels"]),
    "a flip on one side": (lambda: shuffled(train_set(normalised(T.RandomHorizontalFlip()))), ["pixels"]),
    "one label": (lambda: shuffled(Mapped(train_set(), lambda i, x, y: (x, y + (i == 9)))), ["labels"]),
    "drop_last": (lambda: shuffled(train_set(), 24, drop_last=True), ["coverage"]),
    "float64": (lambda: shuffled(Mapped(train_set(), lambda _, x, y: (x.double(), y))), ["format"]),
}


@pytest.mark.parametrize("wrap", [lambda loader: loader, hidden], ids=["indexed", "opaque"])
@pytest.mark.parametrize("name", CASES)
def test_against_a_deterministic_loader(name, wrap):
    torch.manual_seed(0)
    make, expected = CASES[name]
    assert lb.compare(wrap(DataLoader(train_set(), 16)), wrap(make()), seconds=600).differences == expected


@pytest.mark.parametrize("wrap", [lambda loader: loader, hidden, iter], ids=["indexed", "opaque", "one-shot"])
def test_random_loaders_are_compared_by_distribution(wrap):
    def differences(other):
        return lb.compare(wrap(shuffled(many(augmented()), 50)), wrap(other), seconds=600).differences

    torch.manual_seed(0)
    assert differences(lb.TensorizedLoader(many(augmented()), 50, shuffle=True)) == []
    assert differences(shuffled(many(normalised(T.RandomCrop(SIDE, 6))), 50)) == ["distributions"]
    assert differences(shuffled(Mapped(many(augmented()), lambda _, x, y: (x, 3 - y)), 50)) == ["labels"]


def test_epochs_of_one_length_may_hold_different_samples():
    a, b = (DataLoader(train_set(), 16, sampler=SubsetRandomSampler(range(at, at + 100))) for at in (0, 3))
    assert lb.compare(a, b).differences == ["coverage"]


def test_a_reading_cut_short_compares_the_same_samples():
    comparison = lb.compare(DataLoader(train_set(), 8), shuffled(train_set(), 20), seconds=1e-6)
    assert comparison and [aspect.same for aspect in comparison.aspects] == [True] * 4


def test_the_picture_sets_a_left_of_b_on_one_scale():
    a, b = ([(torch.full((1, 3, 4, 4), value), torch.zeros(1))] for value in (0.0, 1.0))
    comparison = lb.compare(a, b)
    assert comparison.picture.getpixel((40, 40)) == (0, 0, 0) and comparison.picture.getpixel((140, 40)) == (255,) * 3
    assert "data:image/png" in comparison._repr_markdown_() and "differ in pixels" in str(comparison)
    assert json.loads(comparison.to_json())["same"] is False
