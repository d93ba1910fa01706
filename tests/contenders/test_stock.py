from types import SimpleNamespace

import pytest

from loaderbench.contenders import make_contender
from loaderbench.contenders.contender import UnavailableError
from tests.contenders.jobs import array_job, epoch, normalised


def test_with_little_shared_memory_the_row_says_how_much_it_needs(monkeypatch, tmp_path):
    monkeypatch.setattr("loaderbench.contenders.stock.SHARED_MEMORY", tmp_path)
    monkeypatch.setattr("loaderbench.contenders.contender.cores_per_rank", lambda: 4)
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=8 * 2**20))
    # A batch is 1,024 x 3 x 12 x 12 x 4 bytes, or 1.69 MiB. One worker has 4 alive, two have 6, and four have 10.
    stock = make_contender("stock", array_job(normalised(), count=1024, batch_size=1024))
    assert stock.worker_counts() == [0, 1]
    assert stock.notes[0].startswith("DataLoader with 4 workers needs 17 MiB of shared memory, and 8 MiB is free.")
    with pytest.raises(UnavailableError, match=r"2 workers needs 11 MiB.*--shm-size"):
        stock.loader(2)
    assert len(epoch(stock.loader(0))[1]) == 1024


def test_workers_are_persistent_and_the_seed_fixes_the_order():
    loaders = [
        make_contender("stock", array_job(normalised(), shuffle=True, seed=seed)).loader(0) for seed in (1, 1, 2)
    ]
    first, again, other = (epoch(loader)[1].tolist() for loader in loaders)
    assert first == again != other
    assert make_contender("stock", array_job(normalised())).loader(1).persistent_workers
