"""The graph_speed suite in a tiny form, through the real runner."""

import pytest

from loaderbench.cli import main
from loaderbench.results.folder import load_results

pytest.importorskip("torch_geometric")


def test_the_suite_records_every_case(tmp_path):
    tiny = {"loader": "tensorized", "nodes": "3000", "window": "0.001", "seed": "0"}
    pairs = [part for name, value in tiny.items() for part in ("-p", name, value)]
    assert main(["run", "graph_speed", "--out", str(tmp_path), *pairs]) == 0
    (record,) = load_results(tmp_path).records.values()
    assert record.unit == "seed nodes" and [case.status for case in record.cases] == ["ok"] * 9
    assert [case.images for case in record.cases if case.name.startswith("ids")] == [3000] * 3
    assert "large graph with features, fan-out 10-10" in (tmp_path / "report.md").read_text(encoding="utf-8")
