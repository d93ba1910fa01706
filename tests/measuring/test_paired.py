from statistics import median

import pytest

from loaderbench.measuring.paired import paired_ratios
from loaderbench.system.disturbance import Watch
from tests.diagnosis.fake_clock import FakeClock
from tests.measuring.simulated import SimulatedLoader

STEP = 0.01


@pytest.mark.parametrize(("batch_seconds", "expected"), [(0.05, 0.4), (0.03, 2 / 3), (0.001, 1)])
def test_batches_made_during_replay_do_not_flatter_a_slow_loader(batch_seconds, expected):
    clock = FakeClock()
    loader = SimulatedLoader(clock, batch_seconds, workers=2)
    ratios = paired_ratios(lambda batch: clock.spend(STEP), loader, [([0] * 10, None)], 8, 5, clock, Watch())
    assert median(ratios) == pytest.approx(expected, rel=0.02)
