import numpy as np
import pytest
from scipy import stats

from loaderbench.reporting.statistics import Accuracy, Throughput, median_interval, pooled_variance


@pytest.mark.parametrize("count", [2, 3, 10])
def test_spread_and_interval_match_scipy(count):
    values = np.random.default_rng(count).uniform(0.4, 0.6, count).tolist()
    assert Throughput({0: values[:1], 1: values[1:]}).spread == pytest.approx(stats.iqr(values) / np.median(values))
    low, high = stats.t.interval(0.95, count - 1, np.mean(values), stats.sem(values))
    assert Accuracy(tuple(values)).interval == pytest.approx((high - low) / 2)


def test_one_value_has_no_spread():
    assert Throughput({0: [1.0]}).spread is None and Accuracy((0.5,)).interval is None
    assert median_interval([1, 2, 3, 4, 5]) is None


@pytest.mark.parametrize("count", [6, 9, 24, 61])
def test_the_interval_of_the_median_matches_scipy(count):
    values = np.random.default_rng(count).normal(size=count)
    assert median_interval(values.tolist()) == tuple(stats.quantile_test(values).confidence_interval())


def test_pooled_variance_weighs_groups_by_their_freedom():
    assert pooled_variance([[0, 2], [5], [1, 2, 3]]) == (pytest.approx((2 + 2 * 1) / 3), 3)
