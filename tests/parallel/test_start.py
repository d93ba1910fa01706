from types import SimpleNamespace

import pytest

from loaderbench.parallel import use_ranks
from loaderbench.parallel.relay import relay_cells


@pytest.mark.parametrize("ranks", [0, -1, 1.5, "2", None, True, 10_000])
def test_a_bad_count_is_named(ranks):
    with pytest.raises(ValueError, match="ranks is"):
        use_ranks(ranks)


def test_outside_a_notebook_the_fix_is_torchrun():
    with pytest.raises(RuntimeError, match="torchrun --nproc-per-node 2"):
        use_ranks(2)


def test_the_count_must_be_torchruns(monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(ValueError, match="ranks is 1, but torchrun has started 4"):
        use_ranks(1)


@pytest.mark.parametrize("left", ["{'step': lambda: 0}", "[step]", "{'lock': __import__('threading').Lock()}"])
def test_what_an_earlier_run_left_asks_for_a_restart(left):
    names = {"__name__": "__main__"}
    exec(f"def step(): ...\nparts = {left}", names)
    with pytest.raises(RuntimeError, match=r"parts cannot be sent.*restart the kernel"):
        relay_cells(SimpleNamespace(user_ns=names, user_ns_hidden={}), 2, "")
