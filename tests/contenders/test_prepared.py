import pytest

from loaderbench.contenders.prepared import prepared
from tests.contenders.jobs import array_job, normalised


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
