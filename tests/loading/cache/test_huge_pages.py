"""Huge pages change neither the cache's content nor the memory that it may take."""

import gc
import os
from pathlib import Path

import numpy as np
import pytest

from loaderbench.loading.cache import index
from loaderbench.loading.cache.huge_pages import HUGE_PAGE, make_huge, map_file
from loaderbench.loading.cache.store import Store

pytestmark = pytest.mark.linux


@pytest.fixture
def memory():
    descriptor = os.memfd_create("huge-page-test")
    os.ftruncate(descriptor, 3 * HUGE_PAGE + 4096)
    yield descriptor
    os.close(descriptor)


def test_the_mapping_is_aligned_and_shared_and_lasts_as_long_as_a_view(memory):
    mapped = map_file(memory)
    assert mapped.ctypes.data % HUGE_PAGE == 0 and len(mapped) == os.fstat(memory).st_size
    view = mapped[-3:]
    del mapped
    gc.collect()
    view[:] = 1, 2, 3
    assert os.pread(memory, 3, 3 * HUGE_PAGE + 4093) == b"\1\2\3"
    assert "huge-page-test" in Path("/proc/self/maps").read_text()
    del view
    assert "huge-page-test" not in Path("/proc/self/maps").read_text()


def test_what_was_written_stays(memory):
    mapped = map_file(memory)
    expected = np.zeros_like(mapped)
    for array in mapped, expected:
        array[HUGE_PAGE - 5 : HUGE_PAGE + 9000] = 7
    make_huge(memory, mapped, HUGE_PAGE)
    assert (mapped == expected).all()


@pytest.mark.parametrize("budget", [3 * 2**20, 9_000_000, 21_000_000])
def test_a_full_store_holds_no_more_pages_than_its_budget(budget):
    store = Store.open(None, 64 * 2**20, budget)
    sizes = np.random.default_rng(budget).integers(1, 400_000, 400).tolist()
    kept = [n for n, size in enumerate(sizes) if store.add(1, (n, 0, 0, 0, 0, 0), (), np.full(size, n % 251, np.uint8))]
    assert store.full and store.used > 0.95 * budget
    assert 512 * os.fstat(store._memory).st_blocks <= budget + 2 * 4096
    for number in kept:
        offset = store.find(np.array([[number, 0, 0, 0, 0, 0]]))[0, index.VALUE]
        assert (store.bytes[offset : offset + sizes[number]] == number % 251).all()
