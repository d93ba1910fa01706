"""Type, layout and place."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset
from torchvision import transforms as T

import loaderbench as lb
from tests.loading.replay import photo_like
from tests.loading.sets import AUGMENT, NOISY, PLAIN, assert_same, pictures


def converted(loader, dtype, channels_last):
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return [[images.to(dtype).contiguous(memory_format=layout), labels] for images, labels in loader], layout


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.uint8])
def test_kernels_write_each_type_and_layout(dtype, channels, channels_last):
    last = [T.PILToTensor()] if dtype == torch.uint8 else [T.ToTensor(), T.Normalize([0.4], [0.3])]
    transform = T.Compose([T.RandomHorizontalFlip(), T.RandomCrop(19, padding=2), *last])
    dataset = lb.ArrayDataset(photo_like(0, 9, 20, 22, channels), np.arange(9), transform=transform)
    expected, layout = converted(lb.TensorizedLoader(dataset, 4, seed=0), dtype, channels_last)
    batches = list(lb.TensorizedLoader(dataset, 4, seed=0, dtype=dtype, channels_last=channels_last))
    assert_same(batches, expected)
    assert all(images.is_contiguous(memory_format=layout) for images, _ in batches)


@pytest.mark.parametrize(
    "dataset",
    [
        pictures(transform=T.Compose([AUGMENT, T.RandomErasing()])),
        pictures(transform=NOISY),
        pictures(transform=T.Compose([T.ToTensor(), torch.sqrt])),
        TensorDataset(torch.rand(9, 3, 4, 4), torch.arange(9)),
        list(zip(torch.rand(9, 3, 4, 4), range(9), strict=True)),
    ],
)
def test_every_path_gives_the_asked_format(dataset):
    expected, layout = converted(lb.TensorizedLoader(dataset, 4, seed=0), torch.bfloat16, True)
    batches = list(lb.TensorizedLoader(dataset, 4, seed=0, dtype=torch.bfloat16, channels_last=True))
    assert_same(batches, expected)
    assert all(images.is_contiguous(memory_format=layout) for images, _ in batches)


def test_only_the_images_of_a_dict_are_converted():
    dataset = [{"weight": torch.tensor(0.5), "image": torch.rand(3, 2, 2)}] * 2
    (batch,) = lb.TensorizedLoader(dataset, 2, dtype=torch.float16)
    assert (batch["weight"].dtype, batch["image"].dtype) == (torch.float32, torch.float16)


def test_uint8_output_refuses_to_destroy_floats():
    with pytest.raises(ValueError, match="PILToTensor"):
        list(lb.TensorizedLoader(pictures(), dtype=torch.uint8))
    with pytest.raises(ValueError, match=r"dtype is torch\.int32"):
        lb.TensorizedLoader(pictures(), dtype=torch.int32)


def test_device_moves_every_field():
    assert all(field.is_meta for batch in lb.TensorizedLoader(pictures(), 8, device="meta") for field in batch)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="pinned memory needs a CUDA device")
@pytest.mark.parametrize("workers", [0, 2])
def test_pinned_and_cuda_batches(workers, eager_threads):
    dataset = pictures(transform=PLAIN)
    assert all(
        field.is_pinned()
        for batch in lb.TensorizedLoader(dataset, 8, pin_memory=True, num_workers=workers)
        for field in batch
    )
    on_device = list(lb.TensorizedLoader(dataset, 8, device="cuda", num_workers=workers))
    assert_same([[field.cpu() for field in batch] for batch in on_device], DataLoader(dataset, 8), 1e-6)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("side", [32, 33])
def test_batches_written_past_the_cache_are_the_same(side, channels_last):
    dataset = pictures(700, T.Compose([T.RandomHorizontalFlip(), T.RandomCrop(side, padding=8), T.ToTensor()]))
    large, small = (lb.TensorizedLoader(dataset, size, seed=0, channels_last=channels_last) for size in (700, 50))
    assert torch.equal(next(iter(large))[0], torch.cat([images for images, _ in small]))
