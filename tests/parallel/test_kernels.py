import pytest

from loaderbench.parallel import kernels
from loaderbench.parallel.kernels import RankError, RankKernels, cause_of_death
from tests.parallel.notebooks import assert_ended


def test_the_ranks_outlast_an_error_unless_it_leaves_one_waiting(monkeypatch, tmp_path):
    ranks, shown = RankKernels(2), []

    def run(code):
        ranks.execute(code, lambda kind, content: shown.append(content.get("text", "")))

    try:
        run(f"import os, time\nrank = int(os.environ['RANK'])\nopen(f'{tmp_path}/{{os.getpid()}}', 'w').close()")
        with pytest.raises(RankError, match=r"^Rank 0 of 2 raised ZeroDivisionError: division by zero$"):
            run("1 / rank")
        run("print('still rank', rank)")
        assert "".join(shown) == "still rank 0\n"

        monkeypatch.setattr(kernels, "GRACE_SECONDS", 0.5)
        with pytest.raises(RankError, match=r"Rank 1 of 2 raised KeyError: 1\nThe other ranks were stopped"):
            run("time.sleep({0: 600}[rank])")
        assert_ended([int(path.name) for path in tmp_path.iterdir()])
    finally:
        ranks.stop()


def test_the_rank_that_died_is_told_from_those_that_torchrun_ended():
    entry = "  rank      : {0} (local_rank: {0})\n  exitcode  : {1} (pid: 7)\n".format
    assert cause_of_death(entry(2, 3) + entry(0, -15), 4) == "Rank 2 of 4 exited with status 3."
    assert cause_of_death(entry(0, -15) + entry(1, -15), 2).startswith("Rank 1 of 2 was killed by signal 15")
    assert "No module named torch" in cause_of_death("No module named torch\n", 2)
