"""Batches that are written past the cache, or in pieces."""

import numpy as np
import pytest
import torch
from torchvision import transforms as T

import loaderbench as lb
from loaderbench.transforms import plan
from tests.loading.replay import photo_like


@pytest.mark.parametrize(
    ("width", "dtype", "channels_last"),
    [
        (24, torch.float32, False),
        (24, torch.float16, True),
        (20, torch.float32, False),
        (32, torch.uint8, False),
        (48, torch.uint8, True),
    ],
)
def test_streamed_batches_have_the_stored_pixels(width, dtype, channels_last, monkeypatch):
    monkeypatch.setattr(plan, "_STREAMED_BYTES", 0)
    pixels = photo_like(width, 9, 7, width, 3)
    transform = T.Compose([T.RandomHorizontalFlip(1), T.PILToTensor()])
    loader = lb.TensorizedLoader(
        lb.ArrayDataset(pixels, np.arange(9), transform=transform), 9, dtype=dtype, channels_last=channels_last
    )
    assert torch.equal(next(iter(loader))[0], torch.from_numpy(pixels).permute(0, 3, 1, 2).flip(3).to(dtype))
