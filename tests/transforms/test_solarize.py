import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import transforms as v1
from torchvision.transforms import v2

import loaderbench as lb
from tests.loading.sets import assert_same, pictures

INPUTS = {
    "PIL": ([], [v1.ToTensor()]),
    "uint8": ([v1.PILToTensor()], []),
    "float": ([v1.ToTensor()], []),
    "v2 float": ([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)], []),
}
BYTE_EDGES = [0, 1, 127.0000001, 127.5, 128, 255]
FLOAT_EDGES = [0, 0.2, 0.5, 1]
EDGES = {"PIL": [*BYTE_EDGES, 256], "uint8": BYTE_EDGES, "float": FLOAT_EDGES, "v2 float": FLOAT_EDGES}

both_apis = pytest.mark.parametrize("api", [v1, v2], ids=["v1", "v2"])


def ramps(kind, *steps, channels=3):
    """Four images that each hold every byte."""
    before, after = INPUTS[kind]
    pixels = np.arange(4 * 16 * 16 * channels) % 256
    images = pixels.astype(np.uint8).reshape(4, 16, 16, channels)
    return lb.ArrayDataset(images, np.arange(4), transform=v1.Compose([*before, *steps, *after]))


def check(dataset, fused=True):
    loader = lb.TensorizedLoader(dataset, 4)
    assert loader.explain().fused == fused
    assert_same(loader, DataLoader(dataset, 4), 1e-6)


@both_apis
@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("p", [0, 1])
def test_the_pixels_are_torchvisions(api, kind, channels, p):
    for threshold in EDGES[kind]:
        check(ramps(kind, api.RandomSolarize(threshold, p), channels=channels))


@pytest.mark.parametrize("kind", ["float", "v2 float"])
def test_a_threshold_on_a_scaled_byte(kind):
    for level in range(256):
        check(ramps(kind, v2.RandomSolarize(level / 255, 1)))


@both_apis
@pytest.mark.parametrize("kind", INPUTS)
def test_between_other_fused_steps(api, kind):
    solarize = api.RandomSolarize(0.4 if "float" in kind else 100, 1)
    check(ramps(kind, api.Pad(2), api.RandomHorizontalFlip(1), solarize, api.Pad(1), api.CenterCrop(21)))


@both_apis
@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("threshold", [-1, float("nan")])
def test_an_odd_threshold_is_left_to_torchvision(api, kind, threshold):
    check(ramps(kind, api.RandomSolarize(threshold, 1)), fused=False)


@both_apis
@pytest.mark.parametrize(
    "kind, threshold, channels, error, message",
    [
        ("uint8", 256, 3, TypeError, "Threshold"),
        ("float", 1.01, 3, TypeError, "Threshold"),
        ("PIL", 128, 4, OSError, "RGBA"),
    ],
)
def test_torchvisions_errors_reach_the_user(api, kind, threshold, channels, error, message):
    dataset = ramps(kind, api.RandomSolarize(threshold, 1), channels=channels)
    with pytest.raises(error, match=message):
        list(lb.TensorizedLoader(dataset, 4))


@both_apis
def test_a_share_of_the_images_changes(api):
    def images(p):
        dataset = pictures(1000, v1.Compose([api.RandomSolarize(128, p), v1.ToTensor()]))
        return lb.TensorizedLoader(dataset, 1000, seed=0).batch(0)[0]

    changed = torch.ne(images(0.3), images(0)).flatten(1).any(1)
    assert 250 < changed.sum() < 350
