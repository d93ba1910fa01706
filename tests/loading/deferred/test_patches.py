"""Patches of large images that users' code holds in memory."""

import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms as v1
from torchvision.transforms import v2

import loaderbench as lb
from loaderbench.loading.deferred import opening
from tests.loading.deferred.own import Own, assert_alike

RGB = np.random.default_rng(0).integers(0, 256, (1100, 1000, 3), np.uint8)
GRAY = RGB[..., 0].copy()
FLOATS = torch.from_numpy(RGB).permute(2, 0, 1).contiguous() / 255
PIL_IMAGE = Image.fromarray(RGB)
NEAREST = v1.InterpolationMode.NEAREST
PATCHES = {
    "tensor, ToImage first": (lambda: FLOATS, [v2.ToImage(), v2.RandomCrop(16)]),
    "tensor, flip first": (lambda: FLOATS, [v1.RandomHorizontalFlip(), v1.RandomCrop(16)]),
    "tensor, resized crop": (lambda: FLOATS, [v1.RandomResizedCrop(16, (0.001, 0.002))]),
    "array": (lambda: RGB, [v1.ToPILImage(), v1.RandomCrop(16), v1.ToTensor()]),
    "gray array": (lambda: Image.fromarray(GRAY), [v1.RandomCrop(16), v1.ToTensor()]),
    "PIL, resized crop": (lambda: PIL_IMAGE, [v1.RandomResizedCrop(16, (0.001, 0.002)), v1.ToTensor()]),
    "PIL, nearest": (lambda: PIL_IMAGE, [v1.Resize((16, 16), NEAREST), v1.ToTensor()]),
}


def patches(name):
    read, steps = PATCHES[name]
    transform = v1.Compose(steps)
    return lb.TensorizedLoader(Own(lambda _: transform(read())), 6, seed=0)


@pytest.mark.parametrize("name", PATCHES)
def test_the_whole_image_is_not_copied(name):
    loader = patches(name)
    assert next(iter(loader)).shape[2:] == (16, 16)  # and the kernels are loaded
    tracemalloc.start()
    try:
        list(loader)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < GRAY.nbytes / 2


@pytest.mark.parametrize("name", ["tensor, ToImage first", "tensor, flip first", "tensor, resized crop", "array"])
def test_a_patch_has_the_pixels_that_a_copy_would_give(name, monkeypatch):
    (borrowed,) = patches(name)
    monkeypatch.setattr(opening, "_LEAST_BORROWED_BYTES", np.inf)
    (copied,) = patches(name)
    assert torch.equal(borrowed, copied)
    assert len(borrowed.unique(dim=0)) == 6


@pytest.mark.parametrize("side", [16, 1000])
@pytest.mark.parametrize("scratch", [np.zeros_like(RGB), torch.zeros(3, 1100, 1000)], ids=["array", "tensor"])
def test_memory_that_is_written_again_after_the_call_changes_no_sample(scratch, side):
    transform = v2.Compose([v2.ToImage(), v2.RandomHorizontalFlip(1), v2.CenterCrop(side)])

    def body(index):
        scratch[:] = index + 1
        image = transform(scratch)
        scratch[:] = 0
        return image

    assert_alike(list(lb.TensorizedLoader(Own(body, 2), 2)), list(DataLoader(Own(body, 2), 2)))
