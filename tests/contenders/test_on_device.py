"""The two contenders that work on the job's device. They run on the CPU too."""

import pytest
import torch
from torchvision import transforms as T

from loaderbench.contenders import make_contender
from loaderbench.contenders.contender import Storage, UnsupportedError
from tests.contenders.jobs import array_job, by_torchvision, epoch, normalised, photo_job

CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"))
pytestmark = pytest.mark.parametrize("device", ["cpu", CUDA])


def host_epoch(loader):
    return [field.cpu() for field in epoch(loader)]


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
def test_plain_torch_validates_on_torchvisions_batches(device, channels, channels_last, monkeypatch):
    monkeypatch.setattr("loaderbench.contenders.plain_torch._SLAB_BYTES", 10_000)
    options = {"device": torch.device(device), "channels_last": channels_last}
    job = array_job(normalised(channels=channels), count=17, channels=channels, **options)
    loader = make_contender("plain-torch", job).loader(0)
    images, labels = host_epoch(loader)
    assert labels.tolist() == list(range(17)) and [len(batch[0]) for batch in loader] == [8, 8, 1]
    torch.testing.assert_close(images, by_torchvision(job))
    layout = torch.channels_last if channels_last else torch.contiguous_format
    assert all(batch[0].is_contiguous(memory_format=layout) for batch in loader)


@pytest.mark.parametrize("padding", [{"fill": (9, 99, 199)}, {"padding_mode": "reflect"}, {"padding_mode": "edge"}])
def test_plain_torch_trains_on_every_flip_and_shift(device, padding):
    transform = normalised(T.RandomHorizontalFlip(), T.RandomCrop(12, padding=1, **padding))
    job = array_job(transform, count=303, shuffle=True, drop_last=True, device=torch.device(device))
    loader = make_contender("plain-torch", job).loader(0)
    (images, labels), (_, next_labels) = host_epoch(loader), host_epoch(loader)
    assert len(set(labels.tolist())) == len(labels) == 296 and labels.tolist() != next_labels.tolist()

    job.dataset.transform = normalised(T.Pad(1, **padding))
    padded = by_torchvision(job)[labels]
    crops = [side[..., y : y + 12, x : x + 12] for side in (padded, padded.flip(3)) for y in range(3) for x in range(3)]
    errors, drawn = (torch.stack(crops) - images).abs().amax((2, 3, 4)).min(0)
    assert errors.max() < 1e-5 and len(set(drawn.tolist())) == 18


def test_plain_torch_erases_as_torchvision_does(device):
    torch.manual_seed(0)
    transform = T.Compose([normalised(), T.RandomErasing(0.7, value=(7, 8, 9))])
    job = array_job(transform, count=2000, device=torch.device(device))
    images = host_epoch(make_contender("plain-torch", job).loader(0))[0]
    ours, theirs = ((batch == torch.tensor([7, 8, 9]).view(3, 1, 1)).all(1) for batch in (images, by_torchvision(job)))
    assert torch.equal(ours, ours.any(2, keepdim=True) & ours.any(1, keepdim=True))
    assert ours.flatten(1).any(1).float().mean() == pytest.approx(0.7, abs=0.04)
    torch.testing.assert_close(ours.float().mean(0), theirs.float().mean(0), atol=0.05, rtol=0)


@pytest.mark.parametrize("step", [T.ColorJitter(0.1), T.RandomCrop(12, padding=(1, 2))])
def test_plain_torch_names_what_it_lacks(device, step):
    with pytest.raises(UnsupportedError, match=type(step).__name__):
        make_contender("plain-torch", array_job(normalised(step), device=torch.device(device)))


@pytest.mark.parametrize("storage", [Storage(), Storage("jpeg", 100, 90)], ids=str)
def test_nvjpeg_validates_on_torchvisions_pictures(device, storage, tmp_path):
    job = photo_job(tmp_path, normalised(T.Resize(32), T.CenterCrop(28)), storage=storage, device=torch.device(device))
    images, labels = host_epoch(make_contender("nvjpeg", job).loader(2))
    assert labels.tolist() == list(range(5))
    assert (images - by_torchvision(job)).abs().mean() < 0.05


def test_nvjpeg_trains_on_random_crops_and_flips_with_their_labels(device, tmp_path):
    whole = T.RandomResizedCrop(16, scale=(9, 9), ratio=(0.1, 10))  # no try fits, so the whole photo is taken
    job = photo_job(tmp_path, normalised(whole, T.RandomHorizontalFlip()), shuffle=True, device=torch.device(device))
    contender = make_contender("nvjpeg", job)
    loader = contender.loader(1)
    images, labels = map(torch.cat, zip(*(host_epoch(loader) for _ in range(4)), strict=True))
    assert sorted(labels.tolist()) == sorted([*range(5)] * 4) and labels.tolist() != [*range(5)] * 4
    job.dataset.transform = normalised(whole)
    plain = by_torchvision(job)[labels]
    errors, flipped = (torch.stack([plain, plain.flip(3)]) - images).abs().mean((2, 3, 4)).min(0)
    assert errors.max() < 0.05 and set(flipped.tolist()) == {0, 1}

    job.dataset.transform = normalised(T.RandomResizedCrop(16))
    loader = contender.loader(1)
    first, second = (images[labels.argsort()] for images, labels in (host_epoch(loader), host_epoch(loader)))
    assert (first != second).flatten(1).any(1).all()
