"""The doctor leaves the user's data as it was, and says when the user's own code does not."""

import functools
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageDraw
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms as T

import loaderbench as lb
from loaderbench.diagnosis import backup
from loaderbench.diagnosis.snapshot import restored_on_exit
from tests.diagnosis.trials.scenes import MEAN, STD, pictures, tensors

NORMALIZE = T.Normalize(MEAN, STD, inplace=True)


class Cached(Dataset):
    def __init__(self, images, transform, read=lambda images, index: images[index], length=None):
        self.images = images
        self.transform = transform
        self.read = read
        self.length = length or len(images)

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.transform(self.read(self.images, index)), index % 4


def halve(array):
    array *= 0.5
    return torch.tensor(array)


def draw(image):
    ImageDraw.Draw(image).point(torch.randint(16, (8,)).tolist(), "red")
    return T.functional.to_tensor(image)


def shrink(image):
    image.thumbnail((image.width - 1, image.height - 1))
    return T.functional.to_tensor(image.resize((8, 8)))


def floats(count=48):
    return tensors(count, 0)[0].contiguous()


def photos():
    return [Image.fromarray(image) for image in pictures(48, 0)[0]]


def contents(images):
    return [np.asarray(image).tobytes() for image in (images.values() if isinstance(images, dict) else images)]


def diagnose(dataset, kind=DataLoader, **options):
    return lb.diagnose(kind(dataset, 16, shuffle=True, **options), seconds=0.05, speed=False)


def object_array():
    rows = np.empty(48, object)
    rows[:] = list(floats().numpy())
    return rows


STORES = {
    "tensor": (floats, NORMALIZE),
    "shared tensor": (lambda: floats().share_memory_(), NORMALIZE),
    "long list of tensors": (lambda: [torch.rand(3, 2, 2) for _ in range(5_001)], NORMALIZE),
    "dict of tensors": (lambda: dict(enumerate(floats())), T.RandomErasing(inplace=True)),
    "array": (lambda: floats().numpy(), halve),
    "strided array": (lambda: floats().permute(0, 1, 3, 2)[::2].numpy(), halve),
    "array of arrays": (object_array, halve),
    "images drawn on": (photos, draw),
    "images shrunk": (photos, shrink),
}


@pytest.mark.parametrize("store", STORES)
def test_an_in_place_transform_is_named_and_undone(store):
    make, transform = STORES[store]
    images = make()
    before = contents(images)
    (fault,) = diagnose(Cached(images, transform)).faults
    assert fault.code == "modified-data"
    assert fault.evidence["transforms"] == [getattr(transform, "__name__", type(transform).__name__)]
    assert contents(images) == before


@pytest.mark.parametrize("kind", [DataLoader, lb.TensorizedLoader])
@pytest.mark.fork
def test_a_hundred_megabytes_are_left_alone_by_every_check_and_timing(kind, monkeypatch):
    monkeypatch.setattr(backup, "IN_MEMORY_BYTES", 2**20)
    images = torch.rand(2_000, 3, 64, 64)
    before = images.clone()
    diagnosis = lb.diagnose(
        kind(Cached(images, T.Compose([NORMALIZE])), 16, shuffle=True), torch.is_tensor, seconds=0.1
    )
    assert [fault.code for fault in diagnosis.faults] == ["modified-data"]
    assert "Normalize works in place" in diagnosis.faults[0].message
    assert torch.equal(images, before)


@pytest.mark.fork
def test_timing_alone_leaves_the_data_alone():
    images = floats()
    lb.diagnose(DataLoader(Cached(images, NORMALIZE), 16), seconds=0.02, correctness=False)
    assert torch.equal(images, floats())


def test_other_faults_are_still_found_on_the_true_data():
    images = floats()
    train = DataLoader(Cached(images, NORMALIZE), 16, shuffle=True)
    val = DataLoader(Cached(images, NORMALIZE), 16)
    assert set(lb.diagnose(train, val_loader=val, speed=False).codes) == {"modified-data", "leakage"}


@pytest.mark.parametrize("opened", ["once", "as a view", "for each sample"])
def test_a_file_mapped_for_writing_is_never_written(opened, tmp_path):
    path = tmp_path / "images.npy"
    np.save(path, floats().numpy())
    before = path.read_bytes()

    def read(images, index):
        if path.read_bytes() != before:
            pytest.fail("The file was written.")
        return np.load(path, mmap_mode="r+")[index] if images is None else images[index]

    mapped = np.load(path, mmap_mode="r+")
    images = {"once": mapped, "as a view": np.asarray(mapped)[::-1], "for each sample": None}[opened]
    dataset = Cached(images, halve, read, 48)
    assert diagnose(dataset).codes == ["modified-data"]
    assert dataset.images is images and path.read_bytes() == before
    np.load(path, mmap_mode="r+")[0] = 0
    assert path.read_bytes() != before


def test_a_tensor_over_a_mapped_file_is_put_back(tmp_path):
    np.save(path := tmp_path / "images.npy", floats().numpy())
    images = torch.from_numpy(np.load(path, mmap_mode="r+"))
    assert diagnose(Cached(images, NORMALIZE)).codes == ["modified-data"]
    assert np.array_equal(np.load(path), floats())


def test_a_change_inside_getitem_stops_the_diagnosis():
    images = floats()
    dataset = Cached(images, torch.clone, lambda images, index: images[index].sub_(0.5))
    diagnosis = diagnose(dataset)
    assert "__getitem__" in diagnosis.findings[0].message and "Nothing else" in diagnosis.notes[0]
    with pytest.raises(ValueError, match="changes the stored data"):
        lb.compare(DataLoader(dataset, 16), DataLoader(dataset, 16))
    assert torch.equal(images, floats())


def test_compare_judges_the_true_data_and_names_the_fault():
    images = floats()
    comparison = lb.compare(*(DataLoader(Cached(images, step), 16) for step in (NORMALIZE, T.Normalize(MEAN, STD))))
    assert comparison.same and "Normalize works in place" in comparison.notes[-1]
    assert torch.equal(images, floats())


def test_caches_that_fill_meanwhile_hold_nothing_changed():
    cache = {}
    load = functools.cache(lambda index: floats()[index])
    for read in (lambda _, index: cache.setdefault(index, floats()[index]), lambda _, index: load(index)):
        assert diagnose(Cached(None, NORMALIZE, read, 16)).codes == ["modified-data"]
    assert not cache and torch.equal(load(0), floats()[0])


def test_tensors_in_a_data_frame_are_put_back():
    frame = pd.DataFrame({"image": object_array()})
    assert diagnose(Cached(frame, halve, lambda frame, index: frame["image"][index])).codes == ["modified-data"]
    assert contents(frame["image"]) == contents(floats())


@pytest.mark.parametrize("wrap", [list, iter, lambda batches: (batch for batch in batches)])
def test_a_step_that_changes_stored_batches_is_undone(wrap):
    images = floats(160)
    diagnosis = lb.diagnose(wrap(list(images.split(4))), lambda batch: batch.div_(255), seconds=0.02)
    assert ("modified-data" in diagnosis.codes) == (wrap is list)
    assert torch.equal(images, floats(160))


def test_an_iterator_of_a_loader_leaves_its_dataset_alone():
    images = floats()
    lb.diagnose(iter(DataLoader(Cached(images, NORMALIZE), 16)), speed=False)
    assert torch.equal(images, floats())


def test_harmless_writes_are_no_fault():
    images = floats()
    scratch = torch.empty(3, 16, 16)
    cache = torch.zeros(48, 3, 16, 16)

    def through_scratch(image):
        return scratch.copy_(image).add_(torch.rand(())).clone()

    def cached_with_unseeded_noise(images, index):
        cache[index] = images[index]
        return cache[index] + np.random.default_rng().random()

    def shuffled_in_place():
        images[:] = images[np.random.default_rng().permutation(48)]
        return (batch.clone() for batch in images.split(16))

    assert diagnose(Cached(images, through_scratch)).codes == []
    assert diagnose(Cached(images, NORMALIZE, cached_with_unseeded_noise)).codes == []
    assert "modified-data" not in lb.diagnose(shuffled_in_place, speed=False).codes


def test_data_that_cannot_be_backed_up_is_refused_before_it_is_read(monkeypatch):
    monkeypatch.setattr(backup, "IN_MEMORY_BYTES", 1_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10_000))
    images = floats()
    with pytest.raises(OSError, match="Set TMPDIR"):
        diagnose(Cached(images, NORMALIZE))
    assert torch.equal(images, floats())


@pytest.mark.filterwarnings("ignore")
def test_unusual_tensors_and_arrays_are_put_back():
    with torch.inference_mode():
        inference = torch.ones(4)
    quantized = torch.quantize_per_tensor(torch.ones(4), 0.1, 0, torch.quint8)
    sparse = torch.eye(3).to_sparse()
    ones = np.ones(2)
    repeated = np.broadcast_to(ones, (3, 2))
    annotations = [{"box": [1, 2]} for _ in range(6_000)]
    with restored_on_exit(inference, quantized, sparse, repeated, annotations), torch.inference_mode():
        inference.zero_()
        quantized.copy_(torch.zeros(4))
        sparse.values().zero_()
        ones[:] = 0
        annotations[-1]["box"][0] = 0
    assert inference.all() and quantized.dequantize().all() and sparse.values().all() and repeated.all()
    assert annotations[-1] == {"box": [1, 2]}
