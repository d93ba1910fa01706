"""Cold and warm starts: what the clock covers, and which caches each process finds."""

import os
import pickle
import sys
from pathlib import Path

import pytest

from loaderbench.contenders.contender import Contender, Job, Preparation
from loaderbench.measuring.alone import Effort
from loaderbench.measuring.start_process import time_start
from loaderbench.measuring.start_workloads import start_workloads
from loaderbench.measuring.starts import measure_starts
from loaderbench.measuring.workload import measure_workload, select
from tests.contenders.jobs import photo_job

BRIEF = Effort(0.001, windows=1, epochs=0, memory=0, first_batch=False)
spent = []  # the seconds of a fake clock


class Slow(Contender):
    """Each step takes a power of ten, so a sum tells which were timed."""

    store = None

    def __init__(self, job):
        super().__init__(job)
        spent.append(100_000)

    def _prepare(self):
        spent.append(10_000)
        return Preparation(self.store, seconds=10_000)

    def loader(self, workers):
        spent.append(100)
        return (spent.append(seconds) for seconds in (10, 1_000_000))


class SlowWithAFile(Slow):
    store = Path("written")


class Compiling(Contender):
    """Writes down what its process found in the compile cache, and leaves a file there."""

    def loader(self, workers):
        if "start_process" in sys.argv[0]:
            folder = Path(os.environ["NUMBA_CACHE_DIR"])
            with Path(self.job.content).open("a") as log:
                print(os.getpid(), [file.name for file in folder.glob("kernel")], file=log)
            folder.mkdir(exist_ok=True)
            (folder / "kernel").touch()
        return [(self.job.dataset, None)]


class Broken(Contender):
    def loader(self, workers):
        raise OSError("no decoder")


@pytest.mark.parametrize(("kind", "expected"), [(SlowWithAFile, 1110), (Slow, 11_110)])
def test_the_clock_covers_the_libraries_the_loader_and_one_batch(tmp_path, monkeypatch, kind, expected):
    (tmp_path / f"{kind.__name__}.py").write_text(f"import sys\nsys.modules[{__name__!r}].spent.append(1000)")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "request").write_bytes(pickle.dumps((kind, Job([0], 1), 0, None)))
    assert time_start(tmp_path / "request", [kind.__name__], lambda: sum(spent)) == (expected, {})


@pytest.mark.long
def test_cold_finds_no_cache_warm_finds_colds_and_the_users_is_left_alone(tmp_path, monkeypatch):
    users = tmp_path / "compiled"
    users.mkdir()
    (users / "theirs").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(users))
    case = measure_starts(Compiling(Job([0, 0], 2, content=str(tmp_path / "log"))), 3, BRIEF, "toy")
    cold, warm, *_ = (line.split() for line in (tmp_path / "log").read_text().splitlines())
    assert (cold[1], warm[1]) == ("[]", "['kernel']") and cold[0] != warm[0]
    assert os.listdir(users) == ["theirs"]
    assert (case.name, case.workers, case.first_batch_seconds) == ("toy", 3, None)
    assert None not in (case.cold_start_seconds, case.warm_start_seconds)


@pytest.mark.long
def test_a_process_that_fails_gives_its_error():
    with pytest.raises(RuntimeError, match="OSError: no decoder"):
        measure_starts(Broken(Job([0], 1)), 0, BRIEF, "toy")


def test_every_job_of_the_study_can_be_sent_to_a_new_process(tmp_path):
    photo_job(tmp_path, None)
    jobs = [pickle.loads(pickle.dumps(each.job())) for each in start_workloads(str(tmp_path), 6, 0, 0.001)]
    assert [(len(job.dataset), job.dataset[0][0].shape[1]) for job in jobs] == [(60, 32), *[(6, 224)] * 3]


@pytest.mark.long
def test_a_real_loader_starts_from_its_prepared_files(tmp_path):
    photo_job(tmp_path, None)
    (workload,) = select(start_workloads(str(tmp_path), 6, 0, 0.001), "photos, folder")
    case = measure_workload("stock", workload, 0)
    assert case.epoch_images == 6 and case.file_bytes and case.cold_start_seconds and case.warm_start_seconds
