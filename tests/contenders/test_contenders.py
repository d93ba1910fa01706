"""What every contender owes: the dataset's own samples, each once an epoch."""

import importlib.util
import os
import sys

import pytest
import torch
from torchvision import transforms
from torchvision.transforms import v2

from loaderbench.contenders import make_contender
from loaderbench.contenders.contender import Job, Storage, UnavailableError, UnsupportedError
from tests.contenders.jobs import array_job, by_torchvision, epoch, normalised, photo_job

FFCV = pytest.param("ffcv", marks=pytest.mark.skipif(not importlib.util.find_spec("ffcv"), reason="needs FFCV"))
LOADERS = ["stock", "tensorized", FFCV]


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize("channels", [1, 3])
def test_validation_gives_torchvisions_batches_with_the_short_last_one(name, channels):
    job = array_job(normalised(channels=channels), count=17, channels=channels)
    loader = make_contender(name, job).loader(1)
    images, labels = epoch(loader)
    assert len(loader) == job.batches == 3
    assert labels.dtype == torch.int64 and labels.tolist() == list(range(17))
    torch.testing.assert_close(images, by_torchvision(job))


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize("channels", [1, 3])
def test_training_gives_a_new_order_and_every_flip_and_shift(name, channels):
    transform = normalised(transforms.RandomHorizontalFlip(), transforms.RandomCrop(12, padding=1), channels=channels)
    job = array_job(transform, count=203, channels=channels, shuffle=True, drop_last=True)
    loader = make_contender(name, job).loader(1)
    (images, labels), (_, next_labels) = epoch(loader), epoch(loader)
    assert len(set(labels.tolist())) == len(labels) == 200 and labels.tolist() != next_labels.tolist()

    pixels = torch.from_numpy(job.dataset.data[labels]).permute(0, 3, 1, 2) / 255
    padded = transform.transforms[-1](torch.nn.functional.pad(pixels, [1] * 4))
    choices = [
        side[..., y : y + 12, x : x + 12] for side in (padded, padded.flip(3)) for y in range(3) for x in range(3)
    ]
    errors, drawn = (torch.stack(choices) - images).abs().amax((2, 3, 4)).min(0)
    assert errors.max() < 1e-5
    assert len(set(drawn.tolist())) >= 17  # of 18; FFCV's draws cannot be seeded


@pytest.mark.parametrize("name", LOADERS)
def test_mixup_blends_the_images_as_the_labels_say(name):
    job = array_job(normalised(), count=8, batch_transform=v2.MixUp(num_classes=8))
    images, weights = epoch(make_contender(name, job).loader(1))
    assert weights.shape == (8, 8) and (weights > 0).sum() == 16
    torch.testing.assert_close(images, torch.einsum("mn,nchw->mchw", weights, by_torchvision(job)), atol=0.02, rtol=0)


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize(
    "storage", [Storage(), Storage("folder", 100, 90), Storage("jpeg", 100, 90), Storage("raw", 100)], ids=str
)
def test_photos_give_the_same_pictures_from_every_storage(name, storage, tmp_path):
    job = photo_job(tmp_path, normalised(transforms.Resize(32), transforms.CenterCrop(28)), storage=storage)
    if (name, storage.format) == ("stock", "raw"):
        with pytest.raises(UnsupportedError, match="raw"):
            make_contender(name, job)
        return
    contender = make_contender(name, job)
    images, labels = epoch(contender.loader(1))
    assert labels.tolist() == list(range(5))
    assert (images - by_torchvision(job)).abs().mean() < 0.05  # about 3 of 255
    assert (contender.prepare().size > 0) == (storage.reencodes or name == "ffcv")


@pytest.mark.parametrize("name", LOADERS)
def test_a_new_loader_follows_a_changed_transform(name, tmp_path):
    job = photo_job(tmp_path, normalised(transforms.RandomResizedCrop(16)), shuffle=True, storage=Storage("jpeg", 100))
    contender = make_contender(name, job)
    assert epoch(contender.loader(1))[0].shape == (5, 3, 16, 16)
    job.dataset.transform = normalised(transforms.RandomResizedCrop(24, scale=(1, 1), ratio=(1, 1)))
    images, labels = epoch(contender.loader(1))
    assert sorted(labels.tolist()) == list(range(5))
    assert (images - by_torchvision(job)[labels]).abs().mean() < 0.05


def test_without_ffcv_its_row_gives_the_fix_and_the_rest_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "ffcv", None)
    job = array_job(normalised())
    with pytest.raises(UnavailableError, match=r"ffcv cannot be imported.*environment\.yml.*pip install ffcv"):
        make_contender("ffcv", job)
    assert len(epoch(make_contender("stock", job).loader(0))[1]) == 21


def test_an_unknown_name_lists_the_contenders():
    with pytest.raises(ValueError, match="stock, tensorized, ffcv"):
        make_contender("fcv", array_job(None))


def test_replay_goes_round_cached_batches_for_a_whole_epoch_but_validates_on_everything():
    job = array_job(normalised(transforms.RandomHorizontalFlip()), 100, batch_size=2, shuffle=True, channels_last=True)
    batches = list(make_contender("replay", job).loader(0))
    assert len(batches) == 50 and batches[32][0] is batches[0][0]
    assert batches[0][0].is_contiguous(memory_format=torch.channels_last)
    assert epoch(make_contender("replay", array_job(normalised(), 100, batch_size=2)).loader(0))[1].tolist() == list(
        range(100)
    )


def test_the_copy_ceiling_converts_the_data_into_batches_of_the_jobs_shape():
    job, threads = array_job(normalised(transforms.CenterCrop(6)), count=24), torch.get_num_threads()
    images, _ = epoch(make_contender("copy", job).loader(0))
    assert images.shape == (24, 3, 6, 6) and images.dtype == torch.float32
    assert images.flatten().tolist() == job.dataset.data.ravel()[: images.numel()].tolist()
    assert torch.get_num_threads() == threads


class ProcessIds(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.zeros(1), os.getpid()


@pytest.mark.parametrize("name", ["stock", "tensorized"])
def test_worker_processes_last_from_epoch_to_epoch(name):
    loader = make_contender(name, Job(ProcessIds(), 2, shuffle=True)).loader(1)
    first, second = (set(epoch(loader)[1].tolist()) for _ in range(2))
    assert first == second != {os.getpid()}
