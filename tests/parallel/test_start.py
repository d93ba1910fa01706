import pytest

from loaderbench.parallel import use_ranks
from loaderbench.parallel.kernels import cause_of_death


@pytest.mark.parametrize("ranks", [0, -1, 1.5, "2", None, True, 10_000])
def test_a_bad_count_is_named(ranks):
    with pytest.raises(ValueError, match="ranks is"):
        use_ranks(ranks)


def test_outside_a_notebook_the_cure_is_torchrun():
    with pytest.raises(RuntimeError, match="torchrun --nproc-per-node 2"):
        use_ranks(2)


def test_the_count_must_be_torchruns(monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(ValueError, match="ranks is 1, but torchrun has started 4"):
        use_ranks(1)


def test_the_rank_that_died_is_told_from_those_that_torchrun_ended():
    entry = "  rank      : {0} (local_rank: {0})\n  exitcode  : {1} (pid: 7)\n".format
    assert cause_of_death(entry(2, 3) + entry(0, -15), 4) == "Rank 2 of 4 exited with status 3."
    assert cause_of_death(entry(0, -15) + entry(1, -15), 2).startswith("Rank 1 of 2 was killed by signal 15")
    assert "No module named torch" in cause_of_death("No module named torch\n", 2)
