"""False alarms and power of the rule for speed, in simulations of a watched machine."""

import random

import pytest

from loaderbench.reporting.rows import gather
from loaderbench.reporting.rules.check import check
from loaderbench.reporting.rules.likeness import speed_differences
from loaderbench.results.record import Metric
from tests.reporting.simulated import grid_suite, in_case, in_training, short_suite
from tests.results.made_up import ENVIRONMENT, HARDWARE, case, edited, record, results


def failed(now, before):
    return [finding.subject for finding in check(now, before) if finding.verdict == "fail"]


@pytest.mark.parametrize(
    ("seeds", "options"),
    [(1, {}), (3, {}), (1, {"noise": 0.03}), (1, {"drift": 0.2}), (3, {"drift": 0.2}), (3, {"noise": 0.15})],
)
def test_unchanged_reruns_of_a_short_suite_raise_no_alarm(seeds, options):
    rng = random.Random(0)
    alarms = [failed(short_suite(rng, seeds, **options), short_suite(rng, 3, **options)) for _ in range(150)]
    assert sum(map(bool, alarms)) <= 3


@pytest.mark.parametrize(("seeds", "least"), [(1, 135), (3, 147)])
def test_a_fifth_less_speed_is_caught_nine_times_in_ten(seeds, least):
    rng = random.Random(0)
    alarms = [failed(short_suite(rng, seeds, speed=0.8), short_suite(rng, 3)) for _ in range(150)]
    assert alarms.count(["lenet, tensorized, speed alone"]) >= least


@pytest.mark.parametrize("seeds", [1, 2])
def test_among_hundreds_of_rows_only_the_slowed_ones_fail(seeds):
    rng = random.Random(0)
    pairs = ((grid_suite(rng, 300, seeds, slowed=(17, 205)), grid_suite(rng, 300, seeds)) for _ in range(4))
    found = [subject for pair in pairs for subject in failed(*pair)]
    assert set(found) == {f"lenet, case {number}, tensorized, speed alone" for number in (17, 205)} and len(found) >= 7


@pytest.mark.parametrize("speed", [1, 0.3])
@pytest.mark.parametrize("in_baseline", [False, True])
def test_a_disturbed_run_is_neither_a_pass_nor_an_alarm(speed, in_baseline):
    rng = random.Random(0)
    sides = [short_suite(rng, 3, speed), short_suite(rng, 3)]
    for change in (in_case(disturbance="the machine was busy"), in_training(disturbance="the machine was busy")):
        sides[in_baseline] = edited(sides[in_baseline], "tensorized", change)
    findings = check(*sides)
    own = [finding for finding in findings if finding.subject.startswith("lenet, tensorized, speed")]
    assert [finding.verdict for finding in own] == ["inconclusive"] * 2
    assert all("Too noisy to tell" in each.message and ("baseline" in each.message) == in_baseline for each in own)
    assert {finding.verdict for finding in findings if finding.rule == "accuracy"} == {"pass"}
    assert not any(finding.blocks for finding in findings)


def test_one_slow_and_uneven_round_raises_no_alarm_and_hides_no_loss():
    """As an idle machine gave in one process of twenty: 17% slower, with epochs that scatter by 8%."""

    def odd(run):
        seconds = [value * (1.1, 1.2, 1.3)[n % 3] for n, value in enumerate(run.cases[0].epoch_seconds)]
        return in_case(epoch_seconds=seconds)(run)

    rng = random.Random(0)
    assert not any(failed(edited(short_suite(rng, 1), "tensorized", odd), short_suite(rng, 3)) for _ in range(30))
    baselines = (edited(short_suite(rng, 4), "tensorized", odd, seeds=[2]) for _ in range(50))
    assert sum(bool(failed(short_suite(rng, 1, speed=0.8), before)) for before in baselines) >= 45


def test_a_loss_against_replay_within_the_process_fails():
    before = short_suite(random.Random(0), 3)
    now = edited(before, "tensorized", in_training(replay_ratios=(0.7,) * 8))
    assert failed(now, before) == ["lenet, tensorized, speed in training"]


def test_a_disturbed_metric_is_left_out_or_too_noisy_but_an_untimed_one_counts():
    def run(seed, error, disturbance):
        metrics = [
            Metric(name="error", value=error, at_most=1, timed=True),
            Metric(name="AUC", value=1, at_least=0, better="higher"),
        ]
        return record("a", seed, metrics=metrics, metrics_disturbance=disturbance)

    def verdicts(*runs):
        return [finding.verdict for finding in check(results(runs)) if finding.rule != "complete"]

    assert verdicts(run(0, 9, "busy")) == ["inconclusive", "pass"]
    assert verdicts(run(0, 9, "busy"), run(1, 0, "")) == ["pass", "pass"]


ZEN_4 = {"cpu_family": "25", "cpu_model": "17", "vector_bits": 512}


def on(seed=0, **fields):
    environment = ENVIRONMENT.model_copy(update={"hardware": HARDWARE.model_copy(update=fields)})
    return record("stock", seed, cases=[case("alone", 1)], environment=environment)


@pytest.mark.parametrize("change", [{"cpu_family": "26"}, {"cpu_model": "2"}, {"vector_bits": 256}, {"cpu_quota": 1.5}])
def test_cpus_of_one_name_are_told_apart_and_an_older_record_is_like_both(change):
    first, second, older = (gather(results([on(**each)]))[0].rows["stock"] for each in (ZEN_4, ZEN_4 | change, {}))
    (difference,) = speed_differences(second, first)
    assert next(iter(change)) in difference
    assert speed_differences(second, older) == speed_differences(older, first) == []
    assert len(gather(results([on(0, **ZEN_4), on(1, **ZEN_4 | change)]))) == 2
