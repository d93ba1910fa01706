import pytest

from loaderbench.contenders.contender import Preparation
from loaderbench.contenders.prepared import prepared
from tests.contenders.jobs import array_job, normalised
from tests.system.busy_machine import BusyMachine


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("LOADERBENCH_CACHE", str(tmp_path))
    return tmp_path


def write(path):
    path.write_bytes(b"12345")


def test_the_cache_follows_content_and_settings_but_not_the_transform():
    first = prepared(array_job(None), "file", 1, write)
    again = prepared(array_job(normalised()), "file", 1, write)
    assert (first.cached, again.cached) == (False, True)
    assert (again.path, again.seconds, again.size) == (first.path, first.seconds, 5)
    assert not prepared(array_job(None), "file", 2, write).cached
    for field in ("data", "targets"):
        changed = array_job(None)
        getattr(changed.dataset, field).flat[-1] ^= 1
        assert not prepared(changed, "file", 1, write).cached


def test_an_interrupted_write_leaves_nothing(cache):
    def interrupted(path):
        write(path)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prepared(array_job(None), "file", 1, interrupted)
    assert list((cache / "prepared").iterdir()) == []


def test_a_folder_that_lost_a_file_is_made_again():
    def write_folder(path):
        path.mkdir()
        write(path / "a")
        write(path / "b")

    (prepared(array_job(None), "folder", 1, write_folder).path / "a").unlink()
    again = prepared(array_job(None), "folder", 1, write_folder)
    assert (again.cached, again.size) == (False, 10)


@pytest.mark.parametrize(("bursts", "reason"), [([], ""), ([(0, 99)], "other programs used 50% of the cores")])
def test_a_cached_time_keeps_what_disturbed_it(monkeypatch, bursts, reason):
    machine = BusyMachine(monkeypatch, bursts)
    first, again = (prepared(array_job(None), "file", 1, lambda path: (write(path), machine.spend(5))) for _ in "12")
    assert again.cached and first.disturbance == again.disturbance == reason
    assert Preparation(seconds=1).after(again) == Preparation(seconds=1 + again.seconds, disturbance=reason)
