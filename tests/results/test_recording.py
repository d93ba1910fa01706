import json
import math
import subprocess
from pathlib import Path

import pytest

from loaderbench.reporting.tables.report import report_files
from loaderbench.reporting.writing import write_reports
from loaderbench.results.folder import load_results
from loaderbench.results.record import Case, Epoch, Record, Training
from loaderbench.results.recording import save_record
from loaderbench.results.storage import read_json

CASES = [Case(images=1000, epoch_seconds=[0.123456789], sweep={0: 10.0, 2: 20.0})]


def test_a_record_holds_the_facts_of_its_run_and_no_local_path(tmp_path):
    data, path = tmp_path / "digits.npz", tmp_path / "record.json"
    data.write_bytes(b"one")
    parameters = {"loader": "stock", "seed": 3, "data": str(data), "weights": tmp_path / "w.pt", "record_path": "x"}
    first = save_record(path, "test", parameters, cases=CASES)
    assert read_json(Record, path) == first
    assert first.parameters == {"loader": "stock", "seed": 3, "data": "digits.npz", "weights": "w.pt"}
    assert str(tmp_path) not in path.read_text()
    assert {"python", "torch", "loaderbench"} <= set(first.environment.packages)
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=Path(__file__).parent, capture_output=True, text=True)
    assert first.environment.commit == (head.stdout.strip() or None)
    data.write_bytes(b"two")
    assert save_record(path, "test", parameters, cases=CASES).data_fingerprint != first.data_fingerprint


def test_a_nan_loss_fails_the_run_and_stays_valid_json(tmp_path):
    training = Training(images=10, epochs=[Epoch(seconds=1, loss=math.nan)])
    save_record(tmp_path / "record.json", "test", {"loader": "stock"}, training=training)
    json.loads((tmp_path / "record.json").read_text(), parse_constant=pytest.fail)
    stored = read_json(Record, tmp_path / "record.json")
    assert stored.status == "failed" and math.isnan(stored.training.epochs[0].loss)


def test_notebooks_run_alone_can_be_reported_together(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for loader in ("stock", "tensorized"):
        save_record(None, "mine", {"loader": loader, "data": "mnist", "model": "lenet"}, cases=CASES)
    text = write_reports(Path("runs/mine"))
    assert "mnist-lenet" in text and "8,100" in text and "1.00x" in text


@pytest.mark.parametrize(
    ("content", "expected"),
    [('{"version": 2, "new": 1}', "Upgrade loaderbench"), ('{"version": 1', "not a loaderbench record")],
)
def test_an_unreadable_record_is_named(tmp_path, content, expected):
    (tmp_path / "records").mkdir()
    (tmp_path / "records" / "odd.json").write_text(content)
    with pytest.raises(ValueError, match=rf"odd\.json.*{expected}"):
        load_results(tmp_path)


def test_a_folder_of_format_version_1_opens():
    results = load_results(Path(__file__).with_name("version-1"))
    ours, ffcv = results.records.values()
    assert (ours.training.epochs[0].val_accuracy, ours.cases[0].sweep) == (0.75, {0: 1500, 2: 3000})
    assert (ffcv.status, results.manifest.floors[0].at_least) == ("unavailable", 2)
    assert "2,830 (" in report_files(results)["report.md"]  # between epochs at 2,000 and 4,000 a second
