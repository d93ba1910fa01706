import math
import random

import pytest

from loaderbench.reporting.rules.check import check, describe_findings
from loaderbench.results.folder import Results
from loaderbench.results.manifest import Floor
from loaderbench.results.record import Case
from tests.results import made_up
from tests.results.made_up import case, edited, loading_suite, record, results, training_suite, with_epochs


def said(verdict, findings):
    return [f"{finding.subject}: {finding.message}" for finding in findings if finding.verdict == verdict]


def test_equal_steady_results_pass_every_rule():
    findings = check(training_suite(), training_suite())
    assert {finding.verdict for finding in findings} == {"pass"}
    assert "lenet, tensorized, speed alone: 80x stock, was 80x (+0%)" in said("pass", findings)
    assert describe_findings(findings).endswith(f"No regression: {len(findings)} pass.")


def test_a_slower_day_cancels_out():
    assert {finding.verdict for finding in check(training_suite(machine=0.5), training_suite())} == {"pass"}


@pytest.mark.parametrize("loader", ["stock", "tensorized", "ffcv"])
def test_a_planted_slowdown_is_pinned_on_its_loader(loader):
    failures = said("fail", check(training_suite(slower={loader: 2}), training_suite()))
    assert failures
    assert all(text.startswith(f"lenet, {loader}, speed") and "-50%" in text for text in failures)


@pytest.mark.parametrize("factor", [1.1, 0.8])
def test_a_gain_or_a_loss_within_the_tolerance_passes(factor):
    findings = check(training_suite(seeds=9, slower={"tensorized": factor}), training_suite(seeds=9))
    assert {finding.verdict for finding in findings} == {"pass"}


def test_noise_that_hides_the_answer_is_inconclusive():
    rng = random.Random(1)
    findings = check(training_suite(rng, noise=0.4, slower={"tensorized": 1.4}), training_suite(rng, noise=0.4))
    assert not said("fail", findings)
    assert any("tensorized, speed alone" in text and "noise hides" in text for text in said("inconclusive", findings))
    assert describe_findings(findings).splitlines()[-1].startswith("Inconclusive")


OTHER_MACHINE = made_up.ENVIRONMENT.model_copy(update={"hardware": made_up.HARDWARE.model_copy(update={"cores": 8})})


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"environment": OTHER_MACHINE}, "cores is 8, was 2"),
        ({"parameters": {"batch_size": 16}}, "batch_size is 16, was 128"),
        ({"data_fingerprint": "other"}, "the data differs"),
    ],
)
def test_speed_is_judged_only_against_like_runs(fields, reason):
    findings = check(training_suite(slower={"tensorized": 5}, **fields), training_suite())
    speeds = [finding for finding in findings if "speed" in finding.subject]
    assert speeds and bool(said("fail", findings)) == ("data_fingerprint" in fields)
    assert all(finding.verdict == "inconclusive" and reason in finding.message for finding in speeds)


def test_accuracy_is_judged_on_any_hardware():
    loss = dict.fromkeys(made_up.ALONE, 0.05)
    failures = said("fail", check(training_suite(worse=loss, environment=OTHER_MACHINE), training_suite()))
    assert len(failures) == 3
    assert all("55.0%, against 60.0% in the baseline" in text for text in failures)


@pytest.mark.parametrize(("loss", "fails"), [(0.01, False), (0.03, True), (-0.03, True)])
def test_a_loader_must_agree_with_stock_without_a_baseline(loss, fails):
    assert bool(said("fail", check(training_suite(worse={"ffcv": loss})))) == fails


def test_one_seed_cannot_convict_on_a_small_gap():
    findings = check(training_suite(seeds=1, worse={"ffcv": 0.03}))
    assert not any(finding.blocks for finding in findings) and said("inconclusive", findings)
    assert said("unproven", check(training_suite(seeds=1, worse={"ffcv": 0.15})))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda r: None, "seed 1 is missing"),
        (lambda r: {"status": "failed", "message": "The kernel died."}, "seed 1 failed: The kernel died."),
        (lambda r: {"status": "unavailable", "message": "No FFCV."}, "seed 1 is missing: No FFCV."),
        (lambda r: with_epochs(r, lambda epoch: {"loss": math.nan}), "the loss is not finite"),
    ],
)
def test_a_missing_or_failed_run_fails(change, expected):
    (failure,) = said("fail", check(edited(training_suite(), "ffcv", change, seeds=[1])))
    assert failure.startswith("lenet, ffcv") and expected in failure


def test_an_unavailable_loader_fails_only_if_the_baseline_had_it():
    without = edited(training_suite(), "ffcv", lambda r: {"status": "unavailable", "message": "Install it."})
    assert not said("fail", check(without)) and not said("fail", check(without, without))
    assert said("skipped", check(without)) == ["lenet, ffcv: unavailable: Install it."]
    assert len(said("fail", check(without, training_suite()))) == 1


def test_what_the_baseline_has_must_still_be_there():
    full = training_suite()
    fewer = Results(full.manifest, {slot: item for slot, item in full.records.items() if slot.loader != "ffcv"})
    assert said("fail", check(fewer, full)) == ["lenet, ffcv: this row of the baseline is missing"]
    unevaluated = edited(full, "ffcv", lambda r: with_epochs(r, lambda epoch: {"val_accuracy": None}))
    assert "validation accuracy is missing" in said("fail", check(unevaluated, full))[0]


def test_a_failed_case_fails_and_an_unsupported_one_does_not():
    def suite(status):
        other = Case(name="rotate", status=status, message="no such operation")
        return results([record("ffcv", cases=[case("flip", 100), other])])

    assert said("fail", check(suite("failed"))) and not said("fail", check(suite("unavailable")))


def test_floors_fail_only_when_asked():
    records = [record("stock", cases=[case("flip", 100)]), record("tensorized", cases=[case("flip", 500)])]
    slow = results(records, floors=[Floor(versus="stock", at_least=10)])
    assert not said("fail", check(slow))
    assert said("fail", check(slow, floors=True))[0].startswith("lenet, flip, tensorized: 5.00x (")


def alarms(make_pair, repeats):
    rng = random.Random(2027)
    return sum(bool(said("fail", check(*make_pair(rng)))) for _ in range(repeats)) / repeats


@pytest.mark.parametrize(
    ("seeds", "noise", "accuracy_noise"), [(3, 0.02, 0.003), (3, 0.08, 0.01), (3, 0.2, 0.03), (1, 0.1, 0.015)]
)
def test_unchanged_reruns_of_a_training_suite_raise_almost_no_alarm(seeds, noise, accuracy_noise):
    def pair(rng):
        return [training_suite(rng, seeds, noise, accuracy_noise, machine=rng.uniform(0.7, 1.3)) for _ in range(2)]

    assert alarms(pair, 200) <= 0.015


@pytest.mark.parametrize(("shared", "own"), [(0.1, 0.01), (0.01, 0.1), (0.08, 0.08)])
def test_unchanged_reruns_of_many_cases_raise_almost_no_alarm(shared, own):
    assert alarms(lambda rng: [loading_suite(rng, 30, shared, own) for _ in range(2)], 60) <= 0.02


@pytest.mark.parametrize("planted", [{"slower": {"tensorized": 2}}, {"worse": {"tensorized": 0.05}}])
def test_planted_losses_are_caught_through_the_noise(planted):
    def pair(rng):
        return training_suite(rng, 3, 0.08, 0.01, **planted), training_suite(rng, 3, 0.08, 0.01)

    assert alarms(pair, 100) >= 0.95


def test_one_slow_case_is_found_among_hundreds():
    rng = random.Random(3)
    findings = check(loading_suite(rng, 300, 0.03, 0.03, slow_case=17), loading_suite(rng, 300, 0.03, 0.03))
    assert [finding.subject for finding in findings if finding.verdict == "fail"] == [
        "lenet, case 17, tensorized, speed alone"
    ]
    assert len(describe_findings(findings).splitlines()) < 50
