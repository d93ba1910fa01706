import importlib.util
import threading
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms
from torchvision.transforms import v2

import loaderbench as lb
from loaderbench.contenders import make_contender
from loaderbench.contenders.contender import Job, Storage, UnsupportedError
from tests.contenders.jobs import array_job, by_torchvision, epoch, normalised, photo_job

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ffcv"), reason="needs FFCV")


@pytest.mark.parametrize(
    "transform",
    [
        v2.ToImage(),
        normalised(transforms.CenterCrop(8)),
        normalised(transforms.RandomApply([transforms.RandomHorizontalFlip(1)], p=1)),
        normalised(transforms.RandomApply([transforms.RandomHorizontalFlip(1)], p=0)),
    ],
)
def test_exact_operations_give_torchvisions_pixels(transform):
    job = array_job(transform)
    torch.testing.assert_close(epoch(make_contender("ffcv", job).loader(1))[0], by_torchvision(job))


def test_erasing_takes_the_same_mean_area_fills_with_the_mean_and_is_noted():
    erase = transforms.RandomErasing(p=0.5, scale=(0.4, 0.6))
    contender = make_contender("ffcv", array_job(transforms.Compose([normalised(), erase])))
    erased = epoch(contender.loader(1))[0].abs().amax(1) < 0.011
    assert erased.sum((1, 2)).tolist() == [12 * 12 * 0.25] * 21
    assert "Cutout" in contender.notes[0]


def test_brightness_has_torchvisions_range_on_every_image():
    job = array_job(transforms.Compose([transforms.ColorJitter(0.4), transforms.ToTensor()]), count=200)
    job.dataset.data[:] = 100
    factors = epoch(make_contender("ffcv", job).loader(1))[0][:, 0, 0, 0] * 2.55
    assert 0.59 < factors.min() < 0.7 and 1.3 < factors.max() < 1.41
    assert ((factors - 1).abs() < 0.001).sum() < 20


@pytest.mark.parametrize(
    ("step", "named"),
    [
        (transforms.RandomVerticalFlip(), "RandomVerticalFlip"),
        (transforms.RandomCrop(12, 2, padding_mode="reflect"), "reflect padding"),
        (transforms.RandomCrop(8), "changes the size"),
        (transforms.ColorJitter(hue=0.1), "hue"),
        (transforms.Resize((6, 8)), "not square"),
        (transforms.RandomApply([transforms.RandomCrop(12, 2)]), "inside RandomApply"),
        (lambda image: image, "lambda"),
    ],
)
def test_what_ffcv_lacks_is_named(step, named):
    with pytest.raises(UnsupportedError, match=named):
        make_contender("ffcv", array_job(normalised(step)))


def test_torchs_threads_are_kept_and_a_dropped_iterator_leaves_no_thread():
    threads, torch_threads = set(threading.enumerate()), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        batches = iter(make_contender("ffcv", array_job(normalised(), count=200)).loader(1))
        next(batches)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(torch_threads)
    del batches
    assert "EpochIterator" not in {type(thread).__name__ for thread in set(threading.enumerate()) - threads}


def test_the_parallel_form_is_not_mistaken_for_the_serial_one():
    job = array_job(v2.ToImage())
    contender = make_contender("ffcv", job)
    for workers in contender.worker_counts()[:2]:
        loader = contender.loader(workers)
        assert torch.equal(epoch(loader)[0], by_torchvision(job))
        compiled = [each for each in loader.loader.code[0][0][0].__globals__.values() if hasattr(each, "py_func")]
        assert any(each.targetoptions["parallel"] for each in compiled) == (workers > 1)


def test_on_a_gpu_uint8_crosses_first_and_is_normalised_there():
    contender = make_contender("ffcv", array_job(normalised(), device=torch.device("cuda", 0)))
    pipelines = contender._pipelines()
    names = [type(operation).__name__ for operation in pipelines.image]
    assert names[1:4] == ["ToTensor", "ToDevice", "ToTorchImage"] and names[-1].startswith("Normalize")
    assert type(pipelines.label[-1]).__name__ == "ToDevice"


def test_an_unreadable_photo_is_an_error_that_names_it_not_a_hang(tmp_path):
    job = photo_job(tmp_path, normalised(transforms.RandomResizedCrop(16)), content="broken")
    (tmp_path / "3" / "a.jpg").write_bytes(b"")
    with pytest.raises(ValueError, match=r"Sample 3 .*a\.jpg"):
        make_contender("ffcv", job).prepare()


def test_a_photo_larger_than_a_page_is_an_error_not_a_hang(tmp_path):
    Image.fromarray(np.zeros((1700, 1700, 3), np.uint8)).save(tmp_path / "large.jpg")
    dataset = lb.open_dataset([tmp_path / "large.jpg"], labels=[0], transform=normalised(v2.RandomResizedCrop(16)))
    with pytest.raises(ValueError, match="smaller max_side"):
        make_contender("ffcv", Job(dataset, 1, storage=Storage("raw"))).prepare()
    assert make_contender("ffcv", Job(dataset, 1, storage=Storage("jpeg"))).prepare().size > 0


def test_building_a_loader_leaves_numbas_shared_types_alone():
    shared = numba.uint8[::1]
    make_contender("ffcv", array_job(normalised())).loader(1)
    assert shared.mutable


def test_a_file_larger_than_memory_is_read_in_quasi_random_order_and_the_row_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1))
    job = photo_job(tmp_path, normalised(transforms.Resize(32), transforms.CenterCrop(28)), shuffle=True, seed=3)
    contender = make_contender("ffcv", job)
    images, labels = epoch(contender.loader(1))
    assert sorted(labels.tolist()) == list(range(5))
    assert (images - by_torchvision(job)[labels]).abs().mean() < 0.05
    assert "quasi-random" in contender.notes[-1]


class Pictures:
    """As many scripts write it."""

    def __init__(self, read, sides=(8, 8)):
        self.read, self.sides = read, sides
        self.transform = normalised(transforms.RandomResizedCrop(8))

    def __len__(self):
        return len(self.sides)

    def __getitem__(self, index):
        return self.read(self.transform, Image.new("RGB", (self.sides[index], 8))), index


@pytest.mark.parametrize(
    ("dataset", "reason"),
    [
        (Pictures(lambda transform, image: transform(image)), "cannot be read without their transform"),
        (Pictures(lambda transform, image: (transform or transforms.ToTensor())(image)), "an image is a Tensor"),
        (Pictures(lambda transform, image: transform(image) if transform else image, (8, 9)), "unlike the first"),
    ],
)
def test_an_own_dataset_that_ffcv_cannot_store_is_unsupported(dataset, reason):
    with pytest.raises(UnsupportedError, match=reason):
        make_contender("ffcv", Job(dataset, 2)).prepare()
