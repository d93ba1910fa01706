import csv
import io

import pytest

from loaderbench.reporting.rules.check import check
from loaderbench.reporting.tables.report import report_files
from loaderbench.results.folder import load_results
from loaderbench.results.record import Curve, Metric
from tests.results.made_up import case, record, results, save


def suite(values, name="AUC", fields=None, **definition):
    metrics = [[Metric(name=name, value=value, **definition)] for value in values]
    return results([record("ffcv", seed, metrics=own, **(fields or {})) for seed, own in enumerate(metrics)])


def verdicts(*arguments):
    return [finding.verdict for finding in check(*arguments) if finding.subject.endswith("AUC")]


@pytest.mark.parametrize(
    ("now", "definition", "verdict"),
    [
        ([0.79, 0.80, 0.78], {"tolerance": 0.02, "better": "higher"}, "pass"),
        ([0.60, 0.61, 0.59], {"tolerance": 0.02, "better": "higher"}, "fail"),
        ([0.60, 0.61, 0.59], {"tolerance": 0.02, "better": "lower"}, "pass"),
        ([0.95, 0.96, 0.94], {"tolerance": 0.02}, "fail"),
        ([0.60, 0.90, 0.75], {"tolerance": 0.02, "better": "higher"}, "unproven"),
        ([0.60, 0.61, 0.59], {"tolerance": 0.22}, "pass"),
        ([0.60, 0.61, 0.59], {"tolerance": 0.22, "relative": True}, "fail"),
    ],
)
def test_a_metric_is_judged_against_the_baseline(now, definition, verdict):
    assert verdicts(suite(now, **definition), suite([0.80, 0.81, 0.79], **definition)) == [verdict]


def test_with_one_seed_the_tolerance_decides():
    assert [verdicts(suite([value], tolerance=0.1), suite([0.8])) for value in (0.7, 0.69)] == [["pass"], ["fail"]]


def test_a_metric_without_a_tolerance_is_not_judged_and_other_data_fails():
    assert verdicts(suite([0.1]), suite([0.8])) == []
    findings = check(suite([0.8], fields={"data_fingerprint": "other"}, tolerance=0), suite([0.8]))
    assert [finding.message[:16] for finding in findings if finding.blocks] == ["the data differs"]


def test_bounds_hold_for_the_mean_without_a_baseline():
    assert verdicts(suite([0.4, 0.8], at_least=0.5, at_most=0.7)) == ["pass"]
    assert verdicts(suite([0.1, 0.8], at_least=0.5)) == verdicts(suite([1e-9], at_most=0)) == ["fail"]


def test_a_metric_that_the_baseline_has_must_stay():
    assert verdicts(suite([0.8], name="other"), suite([0.8])) == ["fail"]


def test_a_record_with_several_cases_counts_once():
    assert verdicts(suite([0.8], fields={"cases": [case("a", 10), case("b", 20)]}, at_least=0.5)) == ["pass"]


def test_stored_metrics_and_curves_reach_the_tables(tmp_path):
    records = [
        record(
            "ffcv",
            seed,
            metrics=[Metric(name="=gap", value=0.1 * (seed + 1), percent=True)],
            curves=[Curve(name="ratio", axis="Epoch", x=[0.5, 1], y=[seed, 7])],
        )
        for seed in range(3)
    ]
    files = report_files(load_results(save(results(records), tmp_path)))
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in files["report.md"].splitlines()]
    # Student's t for 2 degrees of freedom is 4.303, and 4.303 / sqrt(3) is 2.484.
    assert all(row in table for row in (["=gap", "20.0% ±24.8"], ["Epoch", "ratio"], ["0.5", "1 ±2.5"], ["1", "7 ±0"]))
    assert "Speeds are" not in files["report.md"] and "unavailable" not in files["report.md"]
    lines = csv.DictReader(io.StringIO(files["report-metrics.csv"]))
    found = [(line["name"], line["x"], line["mean"]) for line in lines]
    assert found == [("'=gap", "", "0.2"), ("ratio", "0.5", "1"), ("ratio", "1", "7")]


def test_malformed_figures_are_refused():
    with pytest.raises(ValueError, match="finite"):
        Metric(name="AUC", value=float("nan"))
    with pytest.raises(ValueError, match="one y for each x"):
        Curve(name="ratio", axis="Epoch", x=[1, 2], y=[1])
    with pytest.raises(ValueError, match="each metric"):
        record("ffcv", metrics=[Metric(name="AUC", value=1)] * 2)
