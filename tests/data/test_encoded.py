import copy
import multiprocessing
import pickle
import sqlite3
import time
import weakref
import zipfile
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset
from torchvision import transforms as T

import loaderbench as lb
from tests.data.pictures import decoded, encoded, picture

FILES = [encoded(picture(40 + seed, 56, seed), "PNG" if seed % 5 == 4 else "JPEG") for seed in range(12)]
LABELS = [seed % 3 for seed in range(12)]
CROP = T.Compose([T.CenterCrop(24), T.PILToTensor()])
EXPECTED = torch.stack([CROP(T.functional.to_pil_image(decoded(data))) for data in FILES])


class InList(lb.EncodedDataset):
    thread_safe = True

    def __init__(self, files=FILES, labels=LABELS, **options):
        super().__init__(labels, **options)
        self.files = list(files)

    def read(self, index):
        if isinstance(self.files[index], Exception):
            raise self.files[index]
        return self.files[index]


class Stored(lb.EncodedDataset):
    def __init__(self, folder, **options):
        super().__init__(LABELS, **options)
        self.path = folder / "images"
        self.write()


class InZip(Stored):
    def write(self):
        with zipfile.ZipFile(self.path, "w") as archive:
            for index, data in enumerate(FILES):
                archive.writestr(str(index), data)

    def open(self):
        return zipfile.ZipFile(self.path)

    def read(self, index):
        return self.handle.read(str(index))


class InSqlite(Stored):
    def write(self):
        with closing(sqlite3.connect(self.path)) as database, database:
            database.execute("CREATE TABLE images (id INTEGER PRIMARY KEY, file BLOB)")
            database.executemany("INSERT INTO images VALUES (?, ?)", enumerate(FILES))

    def open(self):
        return sqlite3.connect(self.path)

    def read(self, index):
        return self.handle.execute("SELECT file FROM images WHERE id = ?", [index]).fetchone()[0]


class InOneFile(Stored):
    """It would give the wrong image if two threads or processes shared its position, or its buffer."""

    buffer = memoryview(bytearray(max(map(len, FILES))))

    def write(self):
        self.path.write_bytes(b"".join(FILES))

    def open(self):
        return self.path.open("rb", buffering=0)

    def read(self, index):
        self.handle.seek(sum(map(len, FILES[:index])))
        time.sleep(0.001)
        return self.buffer[: self.handle.readinto(self.buffer[: len(FILES[index])])]


class OpensOnce(InZip):
    """As LMDB does, it refuses to open a file that is open in this process."""

    handles = weakref.WeakValueDictionary()  # noqa: RUF012

    def open(self):
        assert self.path not in self.handles
        return self.handles.setdefault(self.path, super().open())


@pytest.fixture(params=[InList, InZip, InSqlite, InOneFile])
def dataset(request, tmp_path):
    made = InList(transform=CROP) if request.param is InList else request.param(tmp_path, transform=CROP)
    made[0]  # this thread has a handle before any other
    return made


def assert_right(loader):
    images, labels = map(torch.cat, zip(*loader, strict=True))
    assert torch.equal(images, EXPECTED) and labels.tolist() == LABELS


def test_it_takes_the_fast_path_and_gives_dataloaders_batches(dataset):
    loader = lb.TensorizedLoader(dataset, 2, num_workers=4)
    assert loader.explain().fused
    assert_right(DataLoader(dataset, 2))
    for _ in range(2):
        assert_right(loader)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.fork
def test_forked_workers_open_their_own_handle(dataset):
    assert_right(DataLoader(dataset, 2, num_workers=2, multiprocessing_context="fork"))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_store_that_opens_once_a_process_serves_pack_and_forked_workers(tmp_path):
    dataset = OpensOnce(tmp_path, transform=CROP)
    assert_right(lb.TensorizedLoader(dataset, 2))
    lb.pack(dataset, tmp_path / "a.lbp", progress=False)
    assert_right(DataLoader(dataset, 2, num_workers=1, multiprocessing_context="fork"))


def test_it_can_be_pickled_and_copied_while_open(dataset):
    for twin in (pickle.loads(pickle.dumps(dataset)), copy.deepcopy(dataset), copy.copy(dataset)):
        assert_right(lb.TensorizedLoader(twin, 5))


def test_threads_and_epochs_share_one_handle(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(InZip, "open", lambda self: opened.append(self) or zipfile.ZipFile(self.path))
    loader = lb.TensorizedLoader(InZip(tmp_path, transform=CROP), 2, num_workers=4)
    assert_right(loader)
    assert_right(loader)
    assert len(opened) == 1


def test_pack_copies_the_bytes(dataset, tmp_path):
    order = list(range(12))[::-1]
    packed = lb.pack(Subset(Subset(dataset, order), order), tmp_path / "a.lbp", progress=False)
    assert all(data in packed.path.read_bytes() for data in FILES)
    assert_right(DataLoader(lb.open_dataset(packed, transform=CROP), 4))


def test_resuming():
    def make(labels=LABELS):
        augment = T.Compose([T.RandomResizedCrop(16), T.PILToTensor()])
        return lb.TensorizedLoader(InList(labels=labels, transform=augment), 3, shuffle=True, seed=0)

    first = make()
    batches = iter(first)
    list(islice(batches, 2))
    state = first.state_dict()
    resumed = make()
    resumed.load_state_dict(state)
    torch.testing.assert_close(list(resumed), list(batches), rtol=0, atol=0)
    with pytest.raises(ValueError, match="dataset"):
        make(LABELS[::-1]).load_state_dict(state)


@pytest.mark.parametrize("bad", [b"no image", FileNotFoundError("gone")])
def test_a_bad_image_is_named_or_skipped(bad, tmp_path):
    dataset = InList([*FILES[:7], bad, *FILES[8:]], transform=CROP)
    with pytest.raises(OSError, match="Image 7 of InList"):
        list(lb.TensorizedLoader(dataset, 4))
    loader = lb.TensorizedLoader(dataset, 4, skip_bad=True)
    assert sum(len(labels) for _, labels in loader) == 11 and list(loader.skipped) == [7]
    with pytest.warns(UserWarning, match="Image 7 of InList"):
        assert lb.pack(dataset, tmp_path / "a.lbp", skip_bad=True, progress=False).samples == {"train": 11}


def test_skip_bad_does_not_skip_a_missing_store(tmp_path):
    dataset = InZip(tmp_path, transform=CROP)
    dataset.path.unlink()
    with pytest.raises(RuntimeError, match=r"InZip\.open\(\) failed"):
        list(lb.TensorizedLoader(dataset, skip_bad=True))


def test_labels_may_be_names_measurements_or_absent():
    named = InList(FILES[:2], ["dog", "dog"], classes=["cat", "dog"])
    assert [label for _, label in named] == [1, 1] and named.classes == ["cat", "dog"]
    assert InList(FILES[:1], np.array([2.5]))[-1][1] == 2.5
    assert [label for _, label in InList(labels=None, length=2)] == [-1, -1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"labels": None}, "either labels or length="),
        ({"labels": ["cat"]}, "Pass classes="),
        ({"labels": ["fox"], "classes": ["cat"]}, "'fox'"),
        ({"labels": [[0, 1]]}, "one number or name"),
        ({"files": [None]}, r"InList\.read\(0\) gave a NoneType"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        InList(**options)[0]
