"""No failure, crash or hang loses another check."""

import json
from pathlib import Path

import pytest

from loaderbench.cli import main
from loaderbench.gpu_check import command
from loaderbench.gpu_check.record import FIRST_CHECK
from loaderbench.gpu_check.usable import Driver
from loaderbench.gpu_check.worker import Worker
from loaderbench.results.folder import load_results
from tests.gpu_check import mishaps
from tests.parallel.notebooks import assert_ended

pytestmark = pytest.mark.linux


@pytest.fixture(autouse=True)
def one_worker(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "_TASKS", mishaps.__name__)
    monkeypatch.setattr(command, "ask_driver", lambda: Driver(("A card",), "580.1", exclusive=True))


def run(*options):
    return main(["gpu", "--out", "out", *options])


def details():
    return json.loads(Path("out/gpu-checks.json").read_text())


def test_each_mishap_is_recorded_and_the_rest_run(monkeypatch):
    call = Worker.call
    monkeypatch.setattr(Worker, "call", lambda self, limit, *task: call(self, 3 if "hangs" in task else limit, *task))
    assert run() == 1
    checks = details()["checks"]
    statuses = ["passed", "failed", "hung", "failed", "crashed", "skipped", "passed"]
    assert [check["status"] for check in checks.values()] == statuses
    assert 'raise RuntimeError("planted")' in checks["poisons"]["traceback"]
    assert checks["raises"]["output"] == "In raises\n" and checks["skips"]["message"] == "for a reason"
    assert checks["reads the record"]["output"].endswith("passed\n")
    assert details()["paths"]["taken"] == [FIRST_CHECK, "reads the record"]
    for name in ("crashes", "hangs"):
        assert "mishaps.py" in checks[name]["output"]
        assert_ended([int(checks[name]["output"].splitlines()[1])])

    records = {str(slot): record for slot, record in load_results(Path("out")).records.items()}
    record = records.pop("gpu-checks.tensorized.0")
    assert [metric.value for metric in record.metrics] == [1, 0, 0, 0, 0, 1]
    assert (record.environment.hardware.accelerator, record.environment.packages["nvidia-driver"]) == (
        "A card",
        "580.1",
    )
    assert {record.status for record in records.values()} == {"failed"}
    assert main(["report", "out"]) == 0 and "crashed: crashes" in Path("out/report.md").read_text()


def test_what_the_time_does_not_reach_is_no_pass(monkeypatch):
    monkeypatch.setattr(command, "_RESERVED", 1)
    assert run("--only", "skips", "timing, str*") == 1
    assert details()["checks"]["skips"]["status"] == "not run" and list(details()["timings"]) == ["streamed"]


def test_only_picks_checks_and_leaves_nothing_of_an_earlier_run():
    assert run("--only", "timing*") == 1
    assert run("--only", "kernel*", "skips") == 0
    assert list(details()["checks"]) == [FIRST_CHECK, "skips"] and len(load_results(Path("out")).records) == 1


@pytest.mark.parametrize(("option", "value"), [("--only", "krenel"), ("--seconds", "0"), ("--seconds", "nan")])
def test_a_bad_option_is_named(option, value, capsys):
    assert run(option, value) == 2 and option in capsys.readouterr().err
