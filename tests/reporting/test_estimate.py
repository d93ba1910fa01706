"""The estimator against SciPy, against simulations with a known truth, and against real records."""

import math
import random
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import pytest
from scipy import stats

from loaderbench.reporting.answers.answer import answers
from loaderbench.reporting.estimate import Estimate, Reading, estimate_of, paired, ratio_of, undisturbed
from loaderbench.reporting.rows import gather
from loaderbench.results.folder import MANIFEST, load_results
from loaderbench.results.record import KEEPS_PIXELS, Case, Epoch, Training
from tests.reporting.simulated import ALONE, OF_REPLAY, in_case, in_training, short_suite
from tests.results.made_up import case, edited, record, results

RESULTS = Path(__file__).parents[2] / "results"


@pytest.mark.parametrize("freedom", [2, 3.5, 8, 40, math.inf])
def test_the_interval_is_students(freedom):
    found = Estimate(3, 0.1, freedom)
    expected = stats.t.interval(0.95, min(freedom, 1e9), math.log(3), 0.1)
    assert (math.log(found.low), math.log(found.high)) == pytest.approx(expected, abs=0.03 / freedom**3 + 1e-6)


def test_it_needs_neither_scipy_nor_pydantic():
    code = "import sys, loaderbench.reporting.readings; sys.exit(bool({'scipy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(("seeds", "noise", "drift"), [(1, None, 0), (3, 0.03, 0), (1, None, 0.15), (5, 0.1, 0)])
def test_intervals_hold_the_true_ratio(seeds, noise, drift):
    rng = random.Random(seeds)
    suites = [gather(short_suite(rng, seeds, noise=noise, drift=drift))[0] for _ in range(200)]
    for measure, true in (("alone", ALONE), ("training", OF_REPLAY)):
        found = [suite.estimate("tensorized", "stock", measure) for suite in suites]
        assert sum(each.low <= true["tensorized"] / true["stock"] <= each.high for each in found) >= 180
        assert stats.gmean([each.high / each.value for each in found]) < 1.25 + 3 * drift


def test_one_real_round_predicts_another():
    """The luck that is expected of a process is no smaller than real ones have."""
    held = {"alone": [], "training": []}
    for path in RESULTS.rglob(MANIFEST):
        for comparison in gather(load_results(path.parent)):
            for measure, outcomes in held.items():
                for row, rival in combinations(comparison.loaders.values(), 2):
                    rounds = undisturbed(paired(row.readings(measure), rival.readings(measure))).values()
                    for first, second in combinations((estimate_of({0: each}) for each in rounds), 2):
                        change = first.over(second)
                        outcomes.append(change.low <= 1 <= change.high)
    assert all(len(outcomes) >= 10 and sum(outcomes) >= 0.9 * len(outcomes) for outcomes in held.values())


def test_a_slow_round_cancels_in_a_ratio():
    above, below = ({seed: Reading(math.log(speed / (1 + seed)), 1e-4) for seed in range(3)} for speed in (11, 10))
    assert ratio_of(above, below).value == pytest.approx(1.1) and ratio_of(above, below).above(1)


def trained(loader, speed, ratio=None, seed=0):
    epochs = [Epoch(seconds=1000 / speed, loss=1, val_accuracy=0.5)]
    return record(
        loader, seed, training=Training(images=1000, epochs=epochs, replay_ratios=[ratio] * 6 if ratio else [])
    )


def test_training_speeds_follow_the_blocks_and_none_is_above_replay():
    runs = [trained("stock", 7300, 0.36), trained("tensorized", 27_200, 0.97), trained("replay", 24_600, 1)]
    (comparison,) = gather(results([*runs, trained("lucky", 25_092, 1.02)]))
    speeds = {name: row.figure("training") for name, row in comparison.rows.items()}
    assert speeds == pytest.approx({"stock": 8856, "tensorized": 23_862, "replay": 24_600, "lucky": 24_600}, 1e-3)
    for name, versus in combinations(speeds, 2):
        assert comparison.ratio(name, versus, "training") == pytest.approx(speeds[name] / speeds[versus])
    assert comparison.rows["stock"].seconds_to(0.5) == pytest.approx(1000 / 8856, 1e-3)


@pytest.mark.parametrize(
    "runs",
    [
        [trained("stock", 320, 2.34), trained("tensorized", 100, 0.9)],
        [trained("stock", 320), trained("tensorized", 100), trained("replay", 137)],
    ],
)
def test_a_loader_that_beats_replay_wins_nothing(runs):
    (answer,) = answers(gather(results(runs)))
    assert answer.headline.startswith("Too noisy to tell") and not answer.fastest and answer.tone == "unsure"
    assert "With stock, training ran 2.34x as fast as replay" in answer.points[0] and "Run it again" in answer.points[0]


def test_disturbed_epochs_leave_the_ratio_and_take_the_speeds():
    made = short_suite(random.Random(0), 1)
    for name in ALONE:
        made = edited(made, name, in_training(epochs_disturbance="busy"))
    (comparison,) = gather(made)
    assert comparison.rows["stock"].estimate("training").noise and comparison.rows["stock"].estimate("whole_run").noise
    assert comparison.estimate("tensorized", "stock", "training").above(2)
    assert answers([comparison])[0].fastest == "tensorized"


def test_a_loader_that_keeps_pixels_is_timed_by_its_later_epochs():
    keeping = trained("tensorized", 900, 0.2).model_copy(update={"cases": (case("alone", 1, tags=[KEEPS_PIXELS]),)})
    assert gather(results([trained("stock", 100, 0.1), keeping]))[0].ratio("tensorized", "stock", "training") == (
        pytest.approx(9, 1e-3)
    )


def test_a_disturbed_preparation_names_its_own_fix():
    prepared = case("alone", 1, preparation_seconds=3, preparation_disturbance="busy")
    row = gather(results([record("ffcv", cases=[prepared])]))[0].rows["ffcv"]
    assert "Delete prepared/" in row.estimate("preparation_seconds").noise and not row.estimate("alone").noise


def test_undisturbed_rounds_still_count():
    calm = short_suite(random.Random(0), 3)
    busy = in_case(epoch_seconds=(99.0,), disturbance="other programs used 50% of the cores")

    def estimate(made):
        return gather(made)[0].estimate("tensorized", "stock")

    once = estimate(edited(calm, "stock", busy, seeds=[1]))
    assert not once.noise and once.value == pytest.approx(96, 0.05) and once.error > estimate(calm).error
    apart = estimate(edited(edited(calm, "stock", busy, seeds=[0, 1]), "tensorized", busy, seeds=[2]))
    assert not apart.noise and apart.value == pytest.approx(96, 0.1)
    always = estimate(edited(calm, "stock", busy))
    assert always.noise == "with stock, other programs used 50% of the cores" and not always.above(1)


def test_drift_between_processes_hides_a_small_gap_and_not_a_large_one():
    def ratio(speed, reference):
        runs = [
            record("stock", cases=[case("a", 100, reference_seconds=reference)]),
            record("tensorized", cases=[case("a", speed, reference_seconds=1)]),
        ]
        return gather(results(runs))[0].estimate("tensorized", "stock")

    assert ratio(130, 1).above(1) and not ratio(130, 1.3).above(1) and ratio(9000, 1.3).above(1)


def test_a_first_epoch_is_held_against_the_adjacent_one_with_the_cache_off():
    timed = Case(images=9, epoch_seconds=[1], uncached_epoch_seconds=[9, 18, 36], first_epoch_seconds=[10, 20, 40])
    found = gather(results([record("tensorized", cases=[timed])]))[0].estimate("tensorized", "uncached", "first_epoch")
    assert found.value == pytest.approx(0.9) and found.below(1)
