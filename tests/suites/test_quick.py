"""The real notebook through papermill, held against the accuracies of three stored seeds.

To renew them, run quick with these loaders, the options of UNTIMED and `-p seed "[0, 1, 2]"`, and copy its suite.json
and records to baseline/. Only their accuracies are read.
"""

import importlib.util
from pathlib import Path

import nbformat
import pytest

from loaderbench.cli import main
from loaderbench.reporting.rules.check import check
from loaderbench.results.folder import load_results

BASELINE = Path(__file__).with_name("baseline")
UNTIMED = ["-p", "alone_epochs", "0", "-p", "paired_seconds", "0"]
HAS_FFCV = importlib.util.find_spec("ffcv") is not None


def run_quick(folder, loaders, *arguments):
    assert main(["run", "quick", "--out", str(folder), "-p", "loader", loaders, *UNTIMED, *arguments]) == 0
    return load_results(folder)


def accuracy_verdicts(results, loader):
    findings = check(results, load_results(BASELINE))
    return [finding for finding in findings if finding.subject == f"quick, {loader}, validation accuracy"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("quick")
    run_quick(path, "[stock, tensorized, ffcv]" if HAS_FFCV else "[stock, tensorized]")
    return path


@pytest.mark.parametrize(
    "loader", ["stock", "tensorized", pytest.param("ffcv", marks=pytest.mark.skipif(not HAS_FFCV, reason="needs FFCV"))]
)
def test_each_loader_trains_to_the_baselines_accuracy(folder, loader):
    results = load_results(folder)
    (record,) = (record for slot, record in results.records.items() if slot.loader == loader)
    assert record.status == "ok" and record.training.epochs[-1].val_accuracy > 0.93
    findings = accuracy_verdicts(results, loader)
    assert any("in the baseline" in finding.message for finding in findings)
    assert [finding for finding in findings if finding.verdict == "fail" or "not judged" in finding.message] == []
    assert {"data", "transfer", "step"} <= set(record.training.profile)

    cells = nbformat.read(folder / "notebooks" / f"{record.slot}.ipynb", as_version=4).cells
    assert sum("image/png" in output.get("data", {}) for cell in cells for output in cell.get("outputs", [])) >= 3


def test_the_report_is_labelled_as_a_smoke_run(folder):
    assert "A smoke run: one seed, fixed workers, no sweep." in (folder / "report.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def impaired(tmp_path_factory):
    """A run with too low a learning rate, on a machine whose FFCV cannot be imported."""
    path = tmp_path_factory.mktemp("impaired")
    (path / "ffcv.py").write_text("raise ImportError('libturbojpeg.so.0: cannot open shared object file')")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(path), prepend=":")
        run_quick(path / "out", "[ffcv, tensorized, replay]", "-p", "learning_rate", "0.001")
    return path / "out"


def test_a_model_that_really_learns_less_is_caught(impaired):
    (finding,) = accuracy_verdicts(load_results(impaired), "tensorized")
    assert finding.verdict == "fail" and "learning_rate is 0.001" in finding.message


def test_without_ffcv_the_rest_runs_and_its_row_gives_the_fix(impaired):
    assert [record.status for record in load_results(impaired).records.values()] == ["unavailable", "ok", "ok"]
    report = (impaired / "report.md").read_text("utf-8")
    assert "ffcv: unavailable" in report and "libopencv-dev" in report
