import random

import pytest

from loaderbench.reporting.answers.answer import answers
from loaderbench.reporting.rows import gather
from loaderbench.reporting.tables.report import report_files
from loaderbench.results.record import Metric
from tests.results.made_up import case, edited, loading_suite, on_machine, record, results, training_suite


def first(made):
    return answers(gather(made))[0]


@pytest.mark.parametrize(
    ("options", "expected", "tone"),
    [
        ({}, "tensorized trains 2.50x as fast as stock, to the same accuracy", "clear"),
        ({"worse": {"ffcv": 0.03}}, "tensorized trains 2.50x as fast as stock, but accuracy differs", "bad"),
        ({"seeds": 1}, "tensorized and ffcv train 2.00x to 2.50x as fast as stock; accuracy is not settled", "unsure"),
        ({"accuracy_noise": 0.05}, "tensorized trains 2.50x as fast as stock; accuracy is not settled", "unsure"),
        (
            {"slower": {"tensorized": 2.45, "ffcv": 2}},
            "Inconclusive: no loader trains clearly faster than stock",
            "unsure",
        ),
        ({"slower": {"tensorized": 5, "ffcv": 5}}, "stock trains 2.00x as fast as tensorized", "clear"),
    ],
)
def test_the_headline_claims_no_more_than_was_measured(options, expected, tone):
    answer = first(training_suite(**{"seeds": 4} | options))
    assert answer.headline.startswith(expected) and answer.tone == tone


def test_equal_loaders_are_seldom_ranked_and_a_doubled_speed_is_seldom_missed():
    rng, equal = random.Random(0), {"tensorized": 2.5, "ffcv": 2}
    made = [first(training_suite(rng, noise=0.08, slower=equal)).headline for _ in range(100)]
    assert sum("as fast as" in headline for headline in made) <= 8
    assert sum("as fast as stock" in first(training_suite(rng, noise=0.08)).headline for _ in range(40)) >= 39


def test_many_cases_give_the_median_and_the_worst():
    answer = first(loading_suite(random.Random(0), 30, 0, 0, slow_case=7))
    assert answer.headline == "tensorized loads fastest in all 30 cases, typically 80x as fast as stock"
    assert "case 7: 40x" in answer.points[0] and "nothing of accuracy" in answer.points[-1]


def test_failures_absences_and_broken_claims_are_said_at_once():
    failed = first(edited(training_suite(), "ffcv", lambda r: None, seeds=[1]))
    assert failed.tone == "bad" and failed.points[0] == "Incomplete: runs of ffcv failed or are missing."
    absent = first(edited(training_suite(), "ffcv", lambda r: {"status": "unavailable"}))
    assert absent.points[-1] == "ffcv could not run here."
    assert first(results([record("stock", status="failed")])).headline == "No loader was measured"
    partly = results([*training_suite().records.values(), record("stock", experiment="deep", status="failed")])
    assert first(partly).headline == "Runs of deep failed or are missing"
    claims = first(results([record("a", metrics=[Metric(name=n, value=v, at_least=1) for n, v in ("x2", "y0")])]))
    assert claims.tone == "bad" and "1 of 2" in claims.headline and "lenet, a, y: 0" in claims.points[0]


def test_records_of_two_machines_meet_in_no_ratio_or_median():
    speeds = [("stock", 0, 100, "Slow"), ("tensorized", 0, 300, "Slow"), ("tensorized", 1, 9000, "Fast")]
    made = results([record(n, seed, cases=[case("alone", s)], environment=on_machine(m)) for n, seed, s, m in speeds])
    slow, fast = gather(made)
    assert (slow.ratio("tensorized", "stock"), fast.ratio("tensorized", "stock")) == (pytest.approx(3, 1e-3), None)
    assert fast.experiment.startswith("lenet on Fast") and "90x" not in report_files(made)["report.md"]
