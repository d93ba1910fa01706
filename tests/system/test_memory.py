import multiprocessing
import sys

import numpy as np
import psutil
import pytest

from loaderbench.system.memory import memory_in_use, peak_memory, release_memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's proportional set sizes")
MIB = 2**20


def hold(size, ready, done):
    own = np.ones(size, np.uint8)
    ready.set()
    done.wait()
    del own


@pytest.mark.fork
def test_a_workers_own_pages_count_and_those_it_shares_count_once():
    release_memory()
    before, shared = memory_in_use().held, np.ones(200 * MIB, np.uint8)
    context = multiprocessing.get_context("fork")
    ready, done = context.Event(), context.Event()
    worker = context.Process(target=hold, args=(100 * MIB, ready, done), daemon=True)
    with peak_memory() as peak:
        worker.start()
        ready.wait()
        peak.include(memory_in_use())
        done.set()
        worker.join()
    assert peak.held - before == pytest.approx(shared.nbytes + 100 * MIB, abs=50 * MIB)


def test_a_mapped_file_is_not_counted_as_held(tmp_path):
    np.ones(64 * MIB, np.uint8).tofile(tmp_path / "data")
    before = memory_in_use()
    mapped = np.memmap(tmp_path / "data", mode="r")
    assert mapped.min() == 1
    after = memory_in_use()
    grown = (after.held + after.mapped) - (before.held + before.mapped)
    assert grown == pytest.approx(64 * MIB, abs=16 * MIB)
    if "tmpfs" not in _file_system(tmp_path):  # where files are memory
        assert after.held - before.held < 16 * MIB


def _file_system(path):
    mounts = [part for part in psutil.disk_partitions(all=True) if path.is_relative_to(part.mountpoint)]
    return max(mounts, key=lambda part: len(part.mountpoint)).fstype
