import subprocess
import sys

import pytest

from loaderbench.system.atomic_files import atomic_path
from loaderbench.system.cache_folder import cache_dir


def test_a_file_appears_only_at_the_end(tmp_path):
    with atomic_path(tmp_path / "new" / "a.npz") as temporary:
        temporary.write_text("whole")
        assert temporary.suffix == ".npz" and not (tmp_path / "new" / "a.npz").exists()
    assert [path.read_text() for path in (tmp_path / "new").iterdir()] == ["whole"]


@pytest.mark.parametrize("make", [lambda path: path.write_text("half"), lambda path: path.mkdir()])
def test_an_interruption_keeps_the_old_file_and_nothing_else(tmp_path, make):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a") as temporary:
        make(temporary)
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(FileExistsError), atomic_path(tmp_path / "a", overwrite=False) as temporary:
        temporary.write_text("mine")
        (tmp_path / "a").write_text("theirs")
    assert (tmp_path / "a").read_text() == "theirs"


def test_an_impossible_cache_folder_gives_the_cure(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LOADERBENCH_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(OSError, match="Set LOADERBENCH_CACHE"):
        cache_dir()


def test_a_killed_writers_file_is_removed_and_a_live_one_is_not(tmp_path):
    program = "import os, sys; from loaderbench.system.atomic_files import atomic_path\n"
    program += "with atomic_path(sys.argv[1]) as temporary: temporary.write_text('half'); os._exit(0)"
    with atomic_path(tmp_path / "[a].txt") as alive:
        alive.write_text("last")
        subprocess.run([sys.executable, "-c", program, tmp_path / "[a].txt"], check=True)
        assert sorted(path.read_text() for path in tmp_path.glob(".*.txt")) == ["half", "last"]
        with atomic_path(tmp_path / "[a].txt") as temporary:
            temporary.write_text("first")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["last"]
