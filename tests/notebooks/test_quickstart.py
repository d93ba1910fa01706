import re

from loaderbench.publishing.outputs import code_cells
from loaderbench.suites.notebook import BUNDLED
from tests.notebooks.running import run_quietly


def test_a_first_run_downloads_nothing_and_both_loaders_learn(tmp_path, monkeypatch):
    monkeypatch.setenv("LOADERBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    cells = code_cells(run_quietly(BUNDLED / "quickstart.ipynb", tmp_path, {"epochs": 1, "workers": 0}))
    printed = "".join(output.get("text", "") for cell in cells for output in cell.outputs)
    accuracies = re.findall(r"([\d.]+)% validation accuracy", printed)
    assert len(accuracies) == 2 and min(map(float, accuracies)) > 70
    assert re.findall(r".*loaderbench.*", "\n".join(cell.source for cell in cells)) == ["import loaderbench as lb"]
    assert not list((tmp_path / "cache").rglob("*mnist*"))
