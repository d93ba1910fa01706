import random

import pytest

from loaderbench.reporting.answers.answer import answers
from loaderbench.reporting.rows import gather
from loaderbench.reporting.tables.report import report_files
from loaderbench.results.record import Metric
from tests.reporting.simulated import in_training, short_suite, watched_run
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
    assert answer.headline == "tensorized loads fastest in all 30 cases, typically 78.2x as fast as stock"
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


@pytest.mark.parametrize(
    ("of_replay", "expected"),
    [(0.98, "The model is the bottleneck: no loader trains clearly faster than stock"), (0.5, "Inconclusive")],
)
def test_a_tie_near_replay_is_put_down_to_the_model(of_replay, expected):
    rng = random.Random(0)
    runs = [watched_run(rng, name, seed, of_replay=of_replay) for name in ("stock", "tensorized") for seed in range(3)]
    assert first(results(runs)).headline.startswith(expected)


def test_disturbed_blocks_name_no_winner_but_accuracy_stands_and_disturbed_epochs_do_no_harm():
    calm = short_suite(random.Random(0), 3)
    answer = first(edited(calm, "stock", in_training(disturbance="the machine was busy")))
    assert answer.headline == "Too noisy to tell which loader trains fastest; accuracy is the same within 1 point"
    assert answer.points[0].startswith("With stock, the machine was busy. Run it again") and not answer.fastest
    assert first(edited(calm, "stock", in_training(epochs_disturbance="busy"))).headline == first(calm).headline
    once = first(edited(calm, "stock", in_training(disturbance="busy"), seeds=[0]))
    assert once.fastest == "tensorized" and "One disturbed measurement is left out: with stock, busy." in once.points


def many(*speeds, disturbed=()):
    ours = [case(str(n), speed, disturbance="busy" * (n in disturbed)) for n, speed in enumerate(speeds)]
    stock = [case(each.name, 100) for each in ours]
    return first(results([record("stock", cases=stock), record("tensorized", cases=ours)]))


def test_only_a_clear_lead_in_an_undisturbed_case_is_a_win():
    answer = many(400, 400, 400, 102, 9999, disturbed=[4])
    assert answer.headline == "tensorized loads fastest in 3 of 5 cases, typically 2.84x as fast as stock"
    assert any(point.startswith("1 of the 5 cases: Too noisy to tell") for point in answer.points)
    assert many(400, 400, disturbed=[0, 1]).headline == "Too noisy to tell which loader loads fastest"
    assert many(101, 99).headline.startswith("Inconclusive")
    assert many(150, 150, 40).headline.endswith("2 of 3 cases, but is not clearly faster than stock over all of them")


def test_starts_are_answered_by_their_times_and_a_loss_is_named():
    def started(name, cold, warm, **fields):
        return record(name, cases=[case("alone", 100, cold_start_seconds=cold, warm_start_seconds=warm, **fields)])

    answer = first(results([started("stock", 1, 1), started("tensorized", 9, 0.2)]))
    assert answer.headline == "stock starts soonest when cold; tensorized starts soonest when warm"
    assert answer.points[0] == "Cold start: stock 1.00 s, tensorized 9.00 s. tensorized loses to stock."
    assert first(results([started("stock", 1, 1, start_disturbance="busy"), started("tensorized", 9, 0.2)])).noise
