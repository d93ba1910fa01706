import random

import numpy as np
import pytest
from scipy import stats

from loaderbench.reporting.equivalence import Equivalence, equivalence_of


@pytest.mark.parametrize("seed", range(4))
def test_the_verdict_is_that_of_scipys_two_one_sided_paired_tests(seed):
    rng = np.random.default_rng(seed)
    for count in rng.integers(2, 15, 15):
        reference = rng.normal(0.6, 0.03, count)
        found = reference + rng.normal(rng.uniform(-0.01, 0.01), 0.006, count)
        tests = [(found + 0.01, "greater"), (found - 0.01, "less")]
        same = all(stats.ttest_rel(each, reference, alternative=side).pvalue < 0.05 for each, side in tests)
        result = equivalence_of(dict(enumerate(found)), dict(enumerate(reference)), 0.01)
        assert (result.verdict == "same") == same
        assert result.supported == pytest.approx(
            max(map(abs, stats.ttest_rel(found, reference).confidence_interval(0.9)))
        )


def share(verdict, gap, deviation, seeds):
    rng = random.Random(0)
    samples = (tuple(rng.gauss(gap, deviation) for _ in range(seeds)) for _ in range(400))
    return sum(Equivalence(sample, 0.01).verdict == verdict for sample in samples) / 400


def test_a_gap_at_the_margin_is_seldom_called_the_same_and_no_gap_hardly_ever_different():
    assert share("same", 0.01, 0.005, 10) <= 0.07 and share("differs", 0, 0.03, 3) <= 0.01


def test_three_seeds_two_points_apart_show_nothing_and_the_advised_seeds_do():
    found = Equivalence((-0.02, 0, 0.02), 0.01)
    assert (
        found.verdict == "unsettled" and "the same within 3.38 points, but not shown within 1 point" in found.sentence
    )
    assert f"About {found.seeds_needed} seeds" in found.sentence
    assert 0.73 <= share("same", 0, 0.02, found.seeds_needed) <= 0.87


def test_only_seeds_that_both_ran_count_and_one_settles_nothing():
    found = equivalence_of({0: 0.5, 1: 0.9}, {1: 0.9, 2: 0.1}, 0.01)
    assert (found.seeds, found.gap, found.verdict, found.seeds_needed) == (1, 0, "unsettled", None)
    assert equivalence_of({0: 0.5}, {1: 0.5}, 0.01) is None
