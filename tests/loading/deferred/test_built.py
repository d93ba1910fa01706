"""Transforms that users' code builds for each sample, and images that each have a size of their own."""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms as v1
from torchvision.transforms import v2

import loaderbench as lb
from loaderbench.loading.deferred import built, steps
from loaderbench.loading.deferred.recording import Deferred
from tests.loading.deferred.own import Own, assert_alike


def noise(index, height, width):
    return np.random.default_rng(index).integers(0, 256, (height, width, 3), np.uint8)


def opened(index, height, width):
    return Image.fromarray(noise(index, height, width))


@pytest.fixture
def plans(monkeypatch):
    """The plans that are made from now on."""
    made = []
    plan = steps.Plan
    monkeypatch.setattr(steps, "Plan", lambda *arguments: made.append(arguments) or plan(*arguments))
    return made


@pytest.mark.parametrize("api", [v1, v2])
@pytest.mark.parametrize("side", [32, 130])
def test_drawn_arguments_need_no_plan_for_each_sample(api, side, plans):
    def body(index):
        angle = random.Random(index).uniform(-30, 30)
        transform = api.Compose([api.RandomRotation((angle, angle)), api.PILToTensor()])
        return transform(opened(index, side, side))

    dataset = Own(body, 12)
    assert_alike(list(lb.TensorizedLoader(dataset, 12)), list(DataLoader(dataset, 12)))
    assert len(plans) <= 1
    assert not any(reference() is None for reference in built._built)


@pytest.mark.parametrize("api", [v1.functional, v2.functional])
@pytest.mark.parametrize("floats_first", [False, True])
def test_drawn_padding_needs_no_plan_for_each_sample(api, floats_first, plans):
    def floats(image):
        return v1.functional.normalize(v1.functional.to_tensor(image), [0.4], [0.3])

    def body(index):
        image = opened(index, 20, 24)
        image = api.pad(floats(image) if floats_first else image, random.Random(index).choices(range(6), k=4))
        image = api.center_crop(image, [22, 26])
        return image if floats_first else floats(image)

    dataset = Own(body, 24)
    assert_alike(list(lb.TensorizedLoader(dataset, 24)), list(DataLoader(dataset, 24)))
    assert len(plans) <= 2


@pytest.mark.parametrize(("side", "strength", "is_fused"), [(32, 0.3, False), (130, 0.3, True), (130, 0.1**0.5, False)])
def test_a_built_transform_is_fused_where_that_pays_and_one_that_is_held_always(side, strength, is_fused):
    held = v1.ColorJitter(strength)

    def body(index):
        transforms = v1.ColorJitter(strength), held
        return [isinstance(transform(opened(index, side, side)), Deferred) for transform in transforms]

    assert list(lb.TensorizedLoader(Own(body, 2), 2, collate_fn=list)) == [[[is_fused, True]] * 2]


@pytest.mark.fork
def test_a_transform_that_the_first_sample_builds_gives_the_same_with_any_workers():
    def make_dataset():
        kept = {}

        def body(index):
            if not kept:
                kept["transform"] = v1.Compose([v1.RandomCrop(20), v1.ColorJitter(0.5), v1.ToTensor()])
            return kept["transform"](opened(index, 32, 32))

        return Own(body)

    alone = torch.cat(list(lb.TensorizedLoader(make_dataset(), 6, seed=0)))
    assert torch.equal(torch.cat(list(lb.TensorizedLoader(make_dataset(), 1, seed=0, num_workers=2))), alone)


def test_a_step_that_tests_classes_with_is_gets_real_images():
    def is_tensor(image):
        return type(image) is torch.Tensor

    dataset = Own(lambda index: v1.Compose([v1.ToTensor(), is_tensor])(opened(index, 32, 32)))
    assert next(iter(lb.TensorizedLoader(dataset, 6))).all()


@pytest.mark.parametrize("planar", [False, True])
def test_small_arrays_of_many_sizes_have_the_pixels_that_each_has_alone(planar):
    transform = v1.Compose([v1.RandomResizedCrop(16), v1.RandomHorizontalFlip(), v1.ToTensor()])

    def body(index):
        pixels = noise(index, 20 + index % 2 * index, 30)
        return transform(Image.fromarray(pixels.transpose(2, 0, 1).copy().transpose(1, 2, 0) if planar else pixels))

    (together,) = lb.TensorizedLoader(Own(body, 24), 24, seed=0)
    assert torch.equal(together, torch.cat(list(lb.TensorizedLoader(Own(body, 24), 1, seed=0))))
