"""The user's own job of docs/benchmark.md, as written, through the command line."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from loaderbench.cli import main
from loaderbench.results.folder import load_results
from loaderbench.suites.plan import make_plan

PAGE = Path(__file__).parents[2] / "docs" / "benchmark.md"
BRIEF = {"seed": 0, "workers": 0, "alone_epochs": 0, "paired_seconds": 0}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("own job"), np.random.default_rng(0)
    for name, text in re.findall(r"<!-- file: (\S+) -->\n```\w+\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        (folder / name).write_text(text)
    for split, count in (("train", 64), ("val", 8)):
        for channel, name in enumerate(("red", "green", "blue")):
            (folder / "photos" / split / name).mkdir(parents=True)
            for index in range(count):
                pixels = rng.integers(0, 128, (40, 48, 3), np.uint8)
                pixels[..., channel] += 100
                Image.fromarray(pixels).save(folder / "photos" / split / name / f"{index}.png")
    return folder / "my_job.yaml"


def test_the_example_trains_and_an_edit_makes_its_records_stale(suite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the paths start at the suite file
    monkeypatch.setattr("loaderbench.suites.plan.PACKAGE", tmp_path / "none")  # only the user's code is in the keys
    options = [str(part) for name, value in BRIEF.items() for part in ("-p", name, value)]
    assert main(["run", str(suite), "-p", "loader", "[stock, deep_queue]", *options]) == 0
    folder = tmp_path / "runs" / "my_job"
    stock, own = load_results(folder).records.values()
    assert (own.slot.loader, own.parameters["model"]) == ("deep_queue", "my_job.py:Net")
    assert own.parameters["augmentation"] == "own" and own.data_fingerprint == stock.data_fingerprint
    assert min(record.training.epochs[-1].val_accuracy for record in (stock, own)) > 0.9
    assert "deep_queue" in (folder / "report.html").read_text("utf-8")
    assert not any(str(suite.parent) in path.read_text("utf-8") for path in (folder / "records").iterdir())

    def keys():
        return [run.entry.key for run in make_plan(suite, BRIEF | {"loader": ["stock", "deep_queue"]}).runs]

    assert keys() == [stock.key, own.key]
    code = suite.with_suffix(".py")
    code.write_text(code.read_text().replace("nn.ReLU()", "nn.SiLU()"))
    assert {stock.key, own.key}.isdisjoint(keys())


def test_a_fault_stops_the_command_before_any_run_and_shows_its_line(suite, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)  # a path on the command line starts here
    (tmp_path / "narrow.py").write_text(suite.with_suffix(".py").read_text().replace("Linear(64", "Linear(60"))
    assert main(["run", str(suite), "-p", "model", "narrow.py:Net"]) == 2
    message = capsys.readouterr().err
    assert "model narrow.py:Net: RuntimeError: mat1 and mat2" in message and "return self.head(" in message
    assert "site-packages" not in message and not (tmp_path / "runs").exists()
