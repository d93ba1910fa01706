import numpy as np
import pytest

import loaderbench as lb
from loaderbench.training.augmentations import AUGMENTATIONS, build_transform, describe_images
from loaderbench.training.evaluation import fixed_sample


@pytest.mark.parametrize("name", AUGMENTATIONS)
@pytest.mark.parametrize("channels", [1, 3])
def test_every_augmentation_keeps_the_shape(name, channels):
    transform = build_transform(name, (20, 24), [0.5] * channels, [0.2] * channels)
    dataset = lb.ArrayDataset(np.zeros((1, 20, 24, channels), np.uint8), [0], transform=transform)
    assert dataset[0][0].shape == (channels, 20, 24)


def test_statistics_match_numpy_and_a_flat_channel_is_not_divided_by_zero():
    images = np.random.default_rng(0).integers(0, 256, (50, 6, 8, 3), np.uint8)
    images[..., 2] = 255
    shape, mean, std = describe_images(lb.ArrayDataset(images, np.zeros(50, int)))
    assert shape == (3, 6, 8)
    assert mean == pytest.approx((images / 255).mean((0, 1, 2)), abs=1e-4)
    assert std == pytest.approx([*(images / 255).std((0, 1, 2))[:2], 1], abs=1e-4)


def test_the_fixed_sample_covers_class_sorted_data_and_leaves_the_data_set_alone():
    train = lb.ArrayDataset(np.zeros((1000, 4, 4), np.uint8), np.arange(1000) // 100)
    first, again = (fixed_sample(train, build_transform("none", (4, 4), [0], [1]), 100, 100) for _ in range(2))
    assert first[0][1].tolist() == again[0][1].tolist()
    assert set(first[0][1].tolist()) == set(range(10))
    assert train.transform is None
