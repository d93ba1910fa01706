import numpy as np
import pytest
from scipy import stats

from loaderbench.reporting.statistics import Accuracy, pooled_variance


@pytest.mark.parametrize("count", [2, 3, 10])
def test_the_interval_matches_scipy(count):
    values = np.random.default_rng(count).uniform(0.4, 0.6, count).tolist()
    low, high = stats.t.interval(0.95, count - 1, np.mean(values), stats.sem(values))
    assert Accuracy(tuple(values)).interval == pytest.approx((high - low) / 2)


def test_one_value_has_no_interval():
    assert Accuracy((0.5,)).interval is None


def test_pooled_variance_weighs_groups_by_their_freedom():
    assert pooled_variance([[0, 2], [5], [1, 2, 3]]) == (pytest.approx((2 + 2 * 1) / 3), 3)
