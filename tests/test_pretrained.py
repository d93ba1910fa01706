"""A model that was trained elsewhere sees the same pictures through both loaders."""

import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import models, transforms
from torchvision.datasets import ImageFolder

import loaderbench as lb
from loaderbench.training.imagenet import MEAN, STD

CENTRE = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]


@pytest.fixture
def resnet18(test_data):
    hub, safetensors = pytest.importorskip("huggingface_hub"), pytest.importorskip("safetensors.torch")
    try:
        path = hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"timm/resnet18.a1_in1k cannot be downloaded: {error}")
    model = models.resnet18()
    model.load_state_dict(safetensors.load_file(path))
    return model.eval().to(memory_format=torch.channels_last)


@torch.no_grad()
def top1(model, loader):
    # The sample holds every fourth class of ImageNet.
    return torch.cat([model(images).argmax(1) == 4 * labels for images, labels in loader]).float().mean().item()


def test_top1_agrees_within_a_point(test_data, resnet18, tmp_path):
    sample, transform = test_data / "imagenet-sample", transforms.Compose(CENTRE)
    folder = ImageFolder(sample, transform)
    packed = lb.open_dataset(lb.pack(sample, tmp_path / "a.lbp"), transform=transform)
    stock = top1(resnet18, DataLoader(folder, 10))
    assert stock > 0.65
    for dataset in (folder, packed):
        loader = lb.TensorizedLoader(dataset, 10)
        assert loader.explain().fused
        ours = top1(resnet18, loader)
        print(f"top-1: stock {stock:.1%}, tensorized from {type(dataset).__name__} {ours:.1%}")
        assert ours == pytest.approx(stock, abs=0.01)
