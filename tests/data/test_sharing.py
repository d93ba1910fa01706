"""One copy of the pixels for many ranks. tests/sampling/distributed measures it on real processes."""

import mmap
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils.data import Subset
from torchvision.datasets import CIFAR10, MNIST

import loaderbench as lb
from loaderbench.data.sharing import share_pixels, shared_array
from loaderbench.system.cache_folder import made_once

PLANAR = np.arange(4 * 3 * 5 * 5).astype(np.uint8).reshape(4, 3, 5, 5)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOADERBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def is_mapped(array):
    return isinstance(array, mmap.mmap) or (isinstance(array, np.ndarray) and is_mapped(array.base))


def holding(kind, pixels):
    dataset = kind.__new__(kind)
    dataset.data = pixels
    return dataset


def test_an_npz_is_mapped_and_a_change_reaches_neither_the_cache_nor_a_new_file(tmp_path):
    path, images = tmp_path / "set.npz", PLANAR.transpose(0, 2, 3, 1)
    np.savez(path, x_train=PLANAR, y_train=np.arange(4))
    first = lb.open_dataset(path)
    first.data[0] = 0
    assert is_mapped(first.data) and np.array_equal(lb.open_dataset(path).data, images)
    np.savez(path, x_train=PLANAR[:2] + 1, y_train=np.arange(2))
    assert np.array_equal(lb.open_dataset(path).data, images[:2] + 1)


def test_torchvisions_pixels_keep_their_type_and_layout(cache):
    cifar, mnist = holding(CIFAR10, PLANAR.copy().transpose(0, 2, 3, 1)), holding(MNIST, torch.tensor(PLANAR[:, 0]))
    share_pixels(Subset(cifar, [0]))
    share_pixels(mnist)
    assert is_mapped(cifar.data) and np.array_equal(cifar.data, PLANAR.transpose(0, 2, 3, 1))
    assert cifar.data.strides == PLANAR.transpose(0, 2, 3, 1).strides
    assert torch.equal(mnist.data, torch.tensor(PLANAR[:, 0])) and len(list(cache.rglob("*.npy"))) == 2


def test_pixels_that_the_caller_holds_stay_in_the_data_set():
    cifar = holding(CIFAR10, PLANAR)
    share_pixels(cifar)
    assert cifar.data is PLANAR


def test_without_a_cache_each_rank_keeps_a_copy(cache):
    cache.touch()
    with pytest.warns(UserWarning, match="its own copy.*LOADERBENCH_CACHE"):
        assert shared_array("key", lambda: PLANAR) is PLANAR


def test_old_files_are_removed_and_their_arrays_live_on(cache):
    arrays = [shared_array(str(number), lambda number=number: np.full(3, number)) for number in range(20)]
    assert len(list(cache.rglob("*.npy"))) == 16
    assert [array.sum() for array in arrays] == list(range(0, 60, 3))


def test_of_several_callers_one_makes_the_file(tmp_path):
    calls = []

    def make(path):
        calls.append(path)
        time.sleep(0.05)
        path.write_text("whole")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: made_once(tmp_path / "file", make).read_text(), range(4))) == ["whole"] * 4
    assert len(calls) == 1
