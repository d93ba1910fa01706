import random

import pytest

from loaderbench.reporting.answers.answer import answers
from loaderbench.reporting.floors import apply_floor
from loaderbench.reporting.rows import gather
from loaderbench.reporting.rules.check import check
from loaderbench.results.manifest import Floor
from loaderbench.suites.suite import validate_suite
from tests.reporting.simulated import watched_run
from tests.results.made_up import case, record, results


def outcome(floor, ours, theirs):
    runs = [record("stock", cases=[theirs]), record("tensorized", cases=[ours])]
    made = results(runs, floors=[floor])
    (found,) = apply_floor(floor, gather(made))
    return found, next(each.verdict for each in check(made, floors=True) if each.rule == "goal")


@pytest.mark.parametrize(
    ("speed", "disturbance", "expected"),
    [
        (2000, "", ("met", "2.00x", False, "pass")),
        (1002, "", ("too close to tell", "1.002x", False, "inconclusive")),
        (997, "", ("too close to tell", "0.997x", True, "inconclusive")),
        (500, "", ("missed", "0.50x", True, "fail")),
        (2000, "busy", ("too noisy to tell", "2.00x", False, "inconclusive")),
        (500, "busy", ("too noisy to tell", "0.50x", True, "inconclusive")),
    ],
)
def test_a_goal_is_judged_by_the_whole_interval(speed, disturbance, expected):
    floor = Floor(versus="stock", at_least=1)
    found, verdict = outcome(floor, case("a", speed, disturbance=disturbance), case("a", 1000))
    assert (found.verdict, found.text, found.short, verdict) == expected


@pytest.mark.parametrize(("size", "expected"), [(100_000, ("met", "1.00x")), (100_004, ("missed", "1.00004x"))])
def test_a_size_is_exact_and_a_miss_never_reads_as_the_bound(size, expected):
    floor = Floor(versus="stock", measure="file_bytes", at_most=1)
    found, _ = outcome(floor, case("a", 1, file_bytes=size, disturbance="busy"), case("a", 1, file_bytes=100_000))
    assert (found.verdict, found.text) == expected


@pytest.mark.parametrize("measure", ["cold_start_seconds", "warm_start_seconds"])
def test_a_start_has_a_disturbance_of_its_own(measure):
    floor, theirs = Floor(versus="stock", measure=measure, at_most=1), case("a", 1, **{measure: 1})
    assert outcome(floor, case("a", 1, disturbance="busy", **{measure: 5}), theirs)[0].verdict == "missed"
    assert outcome(floor, case("a", 1, start_disturbance="busy", **{measure: 5}), theirs)[0].verdict.startswith("too n")


@pytest.mark.parametrize(
    ("gaps", "margin", "verdict", "clause"),
    [
        ((0.002, 0, -0.002), {}, "pass", "to the same accuracy within 1 point"),
        ((0.01, 0, -0.01), {}, "unproven", "accuracy is not settled within 1 point, only within 1.69 points"),
        ((0.01, 0, -0.01), {"lenet": 0.02}, "pass", "to the same accuracy within 2 points"),
        ((0.03, 0.031, 0.032), {}, "fail", "but accuracy differs"),
    ],
)
def test_the_goal_and_the_sentence_agree_on_accuracy(gaps, margin, verdict, clause):
    rng, by_weights = random.Random(0), (0.5, 0.6, 0.7)
    runs = [watched_run(rng, "stock", seed, accuracy=value) for seed, value in enumerate(by_weights)]
    runs += [watched_run(rng, "tensorized", seed, accuracy=by_weights[seed] + gap) for seed, gap in enumerate(gaps)]
    made = results(runs, floors=[Floor(versus="stock", measure="accuracy")], accuracy_margin=margin)
    assert next(each.verdict for each in check(made, floors=True) if each.rule == "goal") == verdict
    assert answers(gather(made))[0].headline.endswith(clause)


@pytest.mark.parametrize(
    ("content", "fix"),
    [
        ({"accuracy_margin": 1}, "0.01 for one point"),
        ({"experiments": {"a": {"accuracy_margin": 0}}}, "0.01 for one point"),
        ({"floors": [{"measure": "accuracy", "versus": "stock", "at_least": 1}]}, "accuracy_margin"),
        ({"floors": [{"measure": "accuracy", "versus": "peers"}]}, "such as stock"),
    ],
)
def test_a_wrong_margin_or_goal_gets_the_fix(content, fix):
    with pytest.raises(ValueError, match=fix):
        validate_suite(content, "mine.yaml")
