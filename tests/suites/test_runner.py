"""The runner with real kernels, through the command line."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

from loaderbench.cli import main
from loaderbench.results.folder import load_results
from tests.suites.toy import write_toy_suite

OUT = Path("runs/toy")
LABEL = 'é"; import os \\ {x}'


@pytest.fixture(autouse=True)
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_toy_suite(tmp_path)


def run(*arguments):
    return main(["run", "toy.yaml", *arguments])


def started(folder="."):
    return [line.split(maxsplit=3) for line in Path(folder, "started.txt").read_text().splitlines()]


def records(folder=OUT):
    return {slot.loader: record for slot, record in load_results(folder).records.items()}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["-p", "bach_size", "64"], "Did you mean batch_size?"), (["--data", "absent.npz"], "'absent.npz' is not a file")],
)
def test_bad_input_fails_before_any_run(arguments, expected, capsys):
    assert run(*arguments) == 2
    assert expected in capsys.readouterr().err
    assert not Path("runs").exists() and not Path("started.txt").exists()


def test_a_dead_kernel_fails_its_run_alone_and_nothing_stale_is_reused(capsys):
    assert run("-p", "loader", "b") == 0
    Path("b.order").write_text("die")
    assert run("-p", "batch_size", "64") == 1
    assert "The kernel died" in capsys.readouterr().out
    after = records()
    assert [after[name].status for name in "abc"] == ["ok", "failed", "ok"]
    assert not after["b"].cases and after["a"].cases[0].images == 64
    assert len(list((OUT / "notebooks").glob("*.ipynb"))) == 3
    assert main(["check", str(OUT)]) == 1
    eventually(lambda: has_ended(Path("child.pid").read_text()))

    Path("b.order").unlink()
    assert run("-p", "batch_size", "64") == 0
    assert run("-p", "loader", "b") == 0  # the first result was put aside, and comes back without a run
    assert records()["b"].cases[0].images == 128
    assert [line[0] for line in started()] == ["b", "a", "b", "c", "b"]
    assert len({line[2] for line in started()}) == 5


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """One suite in which `a` is unavailable, with awkward text and another kernel registered under the usual name."""
    folder = tmp_path_factory.mktemp("finished")
    impostor = folder / "jupyter" / "kernels" / "python3"
    impostor.mkdir(parents=True)
    (impostor / "kernel.json").write_text(json.dumps({"argv": ["false"], "display_name": "", "language": "python"}))
    (folder / "a.order").write_text("unavailable")
    write_toy_suite(folder, "loaders: [a, b]")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(folder / "jupyter"))
        patch.chdir(folder)
        assert run("-p", "label", LABEL, "--out", "my {runs}") == 0
    return folder / "my {runs}"


def test_the_kernel_is_the_callers_interpreter_and_text_stays_text(finished):
    assert started(finished.parent)[0][3] == sys.executable
    assert records(finished)["b"].parameters["label"] == LABEL


def test_an_unavailable_loader_gives_its_fix_and_the_rest_runs(finished):
    assert "a: unavailable: It is not built. Install its libraries." in (finished / "report.md").read_text("utf-8")
    assert records(finished)["b"].status == "ok"


def test_an_error_after_the_record_or_no_record_is_a_failure():
    Path("a.order").write_text("raise")
    Path("b.order").write_text("forget")
    assert run("-p", "loader", "[a, b]") == 1
    assert (records()["a"].status, records()["a"].message) == ("failed", "ValueError: no luck")
    assert "wrote no record" in records()["b"].message


def test_a_disturbed_run_is_measured_again_after_those_that_are_missing(capsys):
    Path("a.order").write_text("busy")
    assert run("-p", "loader", "a") == 0
    assert "but disturbed: it was busy" in capsys.readouterr().err
    for _ in range(2):
        assert run("-p", "loader", "[a, b]") == 0
    assert [line[0] for line in started()] == ["a", "b", "a", "a"]


def test_a_run_past_its_time_limit_is_stopped():
    Path("a.order").write_text("hang")
    assert run("-p", "loader", "a", "--time-limit", "3") == 1
    assert "time limit of 3 s" in records()["a"].message


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_an_interrupted_suite_goes_on_where_it_stopped(stop, status):
    Path("b.order").write_text("hang")
    arguments = ["-p", "loader", "[a, b]"]
    process = subprocess.Popen(
        [sys.executable, "-m", "loaderbench", "run", "toy.yaml", *arguments],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    )
    eventually(lambda: Path("child.pid").exists() and Path("child.pid").read_text())
    process.send_signal(stop)
    assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == status
    eventually(lambda: has_ended(started()[1][2]))
    eventually(lambda: has_ended(Path("child.pid").read_text()))
    assert records()["b"] is None

    Path("b.order").unlink()
    assert run(*arguments) == 0
    assert [line[0] for line in started()] == ["a", "b", "b"]


def test_a_folder_in_other_use_is_left_alone(finished, tmp_path, capsys):
    Path("report.md").write_text("mine")
    assert run("--out", ".") == 2 and Path("report.md").read_text() == "mine"
    OUT.mkdir(parents=True)
    with FileLock(OUT / ".lock"):
        assert run() == 2
    assert "Another `loaderbench run`" in capsys.readouterr().err
    assert main(["run", str(write_toy_suite(tmp_path, name="other.yaml")), "--out", str(finished)]) == 2
    assert "holds the results of the suite toy" in capsys.readouterr().err
