"""Other releases of Pillow and torchvision, acted out by replacing their functions."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch.utils.data import DataLoader
from torchvision import transforms as T

import loaderbench as lb
from loaderbench.transforms.conformance import PIL_RGB
from loaderbench.transforms.families.colour import Jitter
from loaderbench.transforms.families.resize import Resize
from loaderbench.transforms.image_spec import ImageSpec, UnfusedError
from loaderbench.transforms.translate import translate
from tests.loading.replay import draws_at, photo_like
from tests.loading.sets import assert_same, pictures


def fused(stage, pixels):
    """One H x W x C image through one stage."""
    images = pixels.transpose(2, 0, 1)[None].copy()
    parameters, _, _ = stage.draw(draws_at(0, 0), *pixels.shape[:2])
    return stage.run(images, np.arange(1), parameters)[0].transpose(1, 2, 0)


@pytest.mark.parametrize("rounding", [0.0, 0.5])
def test_blends_follow_a_pillow_that_truncates_and_one_that_rounds(rounding, monkeypatch):
    def blend(first, second, share):
        a, b = np.asarray(first, np.float32), np.asarray(second, np.float32)
        return Image.fromarray((a + np.float32(share) * (b - a) + np.float32(rounding)).clip(0, 255).astype(np.uint8))

    monkeypatch.setattr(Image, "blend", blend)
    (pixels,) = photo_like(0, 1, 30, 40, 3)
    stage = Jitter(True, 0, (None, None, (0.6, 0.6), None))
    assert np.array_equal(fused(stage, pixels), T.functional.adjust_saturation(Image.fromarray(pixels), 0.6))


@pytest.mark.parametrize(
    "rows_first",
    [
        lambda old, new: False,
        lambda old, new: old[1] > 100 * old[0] and new[1] < old[1],
        lambda old, new: old[1] - new[1] > max(2 * (old[0] - new[0]), 0),
    ],
)
def test_resizing_follows_each_order_of_passes_that_pillow_has_had(rows_first, monkeypatch):
    real = Image.Image.resize

    def resize(image, size, resample):
        between = (image.width, size[1]) if rows_first(image.size, size) else (size[0], image.height)
        return real(real(image, between, resample), size, resample)

    monkeypatch.setattr(Image.Image, "resize", resize)
    for old, new in [((90, 30), (20, 25)), ((30, 90), (25, 20)), ((500, 4), (60, 7))]:
        (pixels,) = photo_like(0, 1, *old, 3)
        assert np.array_equal(fused(Resize(True, 0, new), pixels), T.Resize(new)(Image.fromarray(pixels)))


def one_level_darker(function):
    return lambda *arguments, **options: Image.eval(function(*arguments, **options), lambda level: max(level - 1, 0))


@pytest.mark.parametrize(
    ("owner", "name", "transform"),
    [
        (Image, "blend", T.ColorJitter(brightness=(0.7, 0.7))),
        (Image.Image, "convert", T.ColorJitter(hue=(0.2, 0.2))),
        (Image.Image, "convert", T.Grayscale(1)),
        (Image.Image, "convert", T.RandomGrayscale(1)),
        (Image.Image, "resize", T.Resize(12)),
        (Image.Image, "transform", T.RandomRotation((20, 20))),
        (Image.Image, "transform", T.RandomAffine((20, 20), interpolation=T.InterpolationMode.BILINEAR)),
    ],
)
def test_a_pillow_that_no_kernel_matches_does_the_work_itself(owner, name, transform, monkeypatch):
    translate(transform, PIL_RGB, 0)
    monkeypatch.setattr(owner, name, one_level_darker(getattr(owner, name)))
    dataset = pictures(6, T.Compose([transform, T.PILToTensor()]))
    assert_same(lb.TensorizedLoader(dataset, 3), DataLoader(dataset, 3))


@pytest.mark.parametrize(("owner", "name"), [(Image.Image, "filter"), (ImageOps, "equalize")])
def test_a_policy_is_unfused_if_one_of_its_operations_differs(owner, name, monkeypatch):
    monkeypatch.setattr(owner, name, one_level_darker(getattr(owner, name)))
    with pytest.raises(UnfusedError):
        translate(T.RandAugment(), PIL_RGB, 0)


def test_a_torchvision_that_no_kernel_matches_is_refused(monkeypatch):
    stage = Jitter(False, 0, ((0.5, 1.5), None, None, None))
    form = ImageSpec(torch.Tensor, "uint8", 3)
    stage.check(form)
    monkeypatch.setattr(T.functional, "adjust_brightness", lambda image, by: (image * by).round().clamp(0, 255).byte())
    with pytest.raises(UnfusedError, match="no kernel matches the brightness of torchvision"):
        stage.check(form)
