import sys

import pytest
import torch
from PIL import Image
from torchvision import transforms

import loaderbench as lb
from loaderbench.contenders import make_contender
from loaderbench.contenders.contender import Job, Storage, UnavailableError, UnsupportedError
from tests.data.pictures import picture, turned

MODULES = {"turboloader": "turboloader", "spdl": "spdl.pipeline", "dali": "nvidia.dali"}
MEAN, STD = torch.tensor([0.4, 0.5, 0.6]), torch.tensor([0.2, 0.3, 0.4])
SCALING = [transforms.ToTensor(), transforms.Normalize(MEAN.tolist(), STD.tolist())]
TRAINING = transforms.Compose([transforms.RandomResizedCrop(32), transforms.RandomHorizontalFlip(), *SCALING])
VALIDATION = transforms.Compose([transforms.Resize(40), transforms.CenterCrop(32), *SCALING])


def entered(name, job):
    try:
        return make_contender(name, job)
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def colours(tmp_path):
    """Each image is one colour that gives its label away."""
    for label in range(10):
        (tmp_path / str(label)).mkdir()
        Image.new("RGB", (70, 50), (20 * label, 250 - 20 * label, 60)).save(tmp_path / f"{label}/a.jpg", quality=95)
    return lb.open_dataset(tmp_path, transform=TRAINING)


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    ("name", "storage"), [*((name, Storage()) for name in MODULES), ("turboloader", Storage("raw", 60))]
)
def test_each_epoch_gives_every_image_with_its_label(colours, name, storage, drop_last):
    loader = entered(name, Job(colours, 4, shuffle=True, drop_last=drop_last, storage=storage)).loader(2)
    next(iter(loader))
    orders = []
    for _ in range(3):
        batches = [(images.clone(), labels) for images, labels in loader]
        images, labels = map(torch.cat, zip(*batches, strict=True))
        assert len(batches) == len(loader) and len(set(labels.tolist())) == len(labels) == (8 if drop_last else 10)
        assert images.shape[1:] == (3, 32, 32) and (images.dtype, labels.dtype) == (torch.float32, torch.int64)
        expected = torch.stack([20 * labels, 250 - 20 * labels, torch.full_like(labels, 60)], 1)
        assert ((images.mean((2, 3)) * STD + MEAN) * 255 - expected).abs().max() < 5
        orders.append(tuple(labels.tolist()))
    assert len(set(orders)) == 3


@pytest.mark.parametrize("name", ["spdl", "dali"])
def test_validation_shows_the_upright_centre(tmp_path, name):
    for seed in range(3):
        picture(8, 12, seed).resize((240, 160)).save(tmp_path / f"{seed}.jpg", quality=95, exif=turned(6))
    dataset = lb.open_dataset(tmp_path, transform=VALIDATION)
    images = torch.cat([images.clone() for images, _ in entered(name, Job(dataset, 2)).loader(2)])
    assert (images - torch.stack([image for image, _ in dataset])).abs().mean() < 0.06


def test_turboloader_says_what_it_cannot_match(colours):
    colours.transform = VALIDATION
    with pytest.raises(UnsupportedError, match="centre crop"):
        entered("turboloader", Job(colours, 4))


@pytest.mark.parametrize("name", MODULES)
def test_a_missing_peer_gives_the_fix(colours, name, monkeypatch):
    monkeypatch.setitem(sys.modules, MODULES[name], None)
    with pytest.raises(UnavailableError, match="pip install"):
        make_contender(name, Job(colours, 4))
