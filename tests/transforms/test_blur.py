"""torchvision's blur within rounding, and Pillow's bit for bit."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from torch.utils.data import DataLoader
from torchvision import transforms as v1

import loaderbench as lb
from loaderbench.transforms.conformance import PIL_RGB
from loaderbench.transforms.families.blur import MOST_RADIUS, PillowBlur
from loaderbench.transforms.image_spec import UnfusedError
from tests.loading.replay import photo_like
from tests.loading.sets import assert_same, pictures
from tests.transforms.test_conformance import one_level_darker
from tests.transforms.test_pixels import differences, each_api, each_start, examples, seeds

channel_counts = st.sampled_from([1, 3, 4])
sides = st.integers(1, 100)


def filtered(pixels, radius):
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return np.atleast_3d(image.filter(ImageFilter.GaussianBlur(radius)))


@each_api
@each_start
@examples(15)
@given(data=st.data(), seed=seeds, height=sides, width=sides, channels=channel_counts)
def test_the_pixels_are_torchvisions(T, start, data, seed, height, width, channels):
    size = [2 * data.draw(st.integers(0, min(side - 1, 12))) + 1 for side in (width, height)]
    transform = T.GaussianBlur(size, data.draw(st.sampled_from([(0.1, 2.0), 0.01, (3, 50)])))
    found = differences(T, start, [transform], seed, height, width, channels, count=3)
    assert found.max() <= (0.02 if start == "float" else 1)
    assert found.mean() < 0.02 or found.size < 200


@pytest.mark.parametrize("options", [{}, {"channels_last": True}, {"dtype": torch.bfloat16}])
def test_a_last_blur_in_any_format(options):
    dataset = pictures(transform=v1.Compose([v1.ToTensor(), v1.GaussianBlur(5, 1.2)]))
    ours, _ = next(iter(lb.TensorizedLoader(dataset, 8, **options)))
    theirs, _ = next(iter(DataLoader(dataset, 8)))
    torch.testing.assert_close(ours, theirs.to(ours.dtype))


def test_a_kernel_that_outgrows_the_image_fails_only_where_it_is_applied():
    def dataset(p):
        return pictures(8, v1.Compose([v1.CenterCrop(4), v1.RandomApply([v1.GaussianBlur(9)], p), v1.ToTensor()]))

    assert_same(lb.TensorizedLoader(dataset(0), 4), DataLoader(dataset(0), 4), 1e-6)
    with pytest.raises(RuntimeError):
        list(DataLoader(dataset(1), 4))
    with pytest.raises(RuntimeError, match=r"kernel_size .* too large"):
        list(lb.TensorizedLoader(dataset(1), 4))


@examples(300)
@given(
    seed=seeds,
    height=sides,
    width=sides,
    channels=channel_counts,
    radius=st.floats(0, 3) | st.floats(0, MOST_RADIUS) | st.integers(0, 60),
)
def test_the_filter_is_pillows(seed, height, width, channels, radius):
    photos = photo_like(seed, 1, height, width, channels)
    ours = PillowBlur().run(photos.transpose(0, 3, 1, 2).copy(), np.arange(1), np.array([[radius]], np.float64))
    assert np.array_equal(ours[0].transpose(1, 2, 0), filtered(photos[0], radius))


def test_each_sample_has_its_own_radius():
    photos = photo_like(0, 4, 33, 47, 3)
    radii = [0.4, 0, 7.3, 2]
    ours = PillowBlur().run(photos.transpose(0, 3, 1, 2).copy(), np.arange(4), np.array(radii)[:, None])
    assert np.array_equal(ours.transpose(0, 2, 3, 1), list(map(filtered, photos, radii)))


def test_a_pillow_that_blurs_differently_is_refused(monkeypatch):
    PillowBlur().check(PIL_RGB)
    monkeypatch.setattr(Image.Image, "filter", one_level_darker(Image.Image.filter))
    with pytest.raises(UnfusedError, match="blur filter of Pillow"):
        PillowBlur().check(PIL_RGB)
