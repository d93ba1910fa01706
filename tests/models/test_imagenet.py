import numpy as np
import pytest
import torch
from scipy.ndimage import correlate
from torchvision import models

from loaderbench.models.imagenet import build_photo_model


@pytest.mark.parametrize(("name", "count"), [("resnet18", 11_689_512), ("resnet50", 25_557_032)])
def test_the_weights_are_torchvisions(name, count):
    model = build_photo_model(name, 1000)
    assert sum(weights.numel() for weights in model.parameters()) == count
    assert list(model.state_dict()) == list(getattr(models, name)().state_dict())


def test_the_blur_comes_before_strided_convolutions_only():
    blurred, plain = (build_photo_model("resnet18", 10, blur, seed=3) for blur in (True, False))
    features = torch.randn(1, 64, 8, 8, generator=torch.Generator().manual_seed(0))
    smooth = correlate(features.numpy(), np.outer([1, 2, 1], [1, 2, 1])[None, None] / 16, mode="constant")
    torch.testing.assert_close(blurred.layer2[0].conv1(features), plain.layer2[0].conv1(torch.from_numpy(smooth)))
    torch.testing.assert_close(blurred.layer1(features), plain.layer1(features))
    torch.testing.assert_close(blurred.conv1(features[:, :3]), plain.conv1(features[:, :3]))


@pytest.mark.parametrize("name", ["lenet-bn", "resnet-small-no-bn", "densenet-40-36"])
def test_the_models_for_small_images_take_photos(name):
    assert build_photo_model(name, 7, side=40)(torch.randn(2, 3, 40, 40)).shape == (2, 7)
