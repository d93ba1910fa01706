import math
from functools import partial
from itertools import islice, repeat
from statistics import median

import pytest
import torch

from loaderbench.diagnosis.speed import replay
from loaderbench.diagnosis.speed.replay import cache_batches, time_pairs, time_steps
from tests.diagnosis.fake_clock import FakeClock


def test_cached_batches_outlast_a_reused_buffer_and_stop_at_either_limit(monkeypatch):
    buffer = torch.zeros(25)

    def batches():
        return ({"image": buffer.fill_(number)} for number in range(9))

    assert [batch["image"][0] for batch in cache_batches(batches(), 4)] == [0, 1, 2, 3]
    monkeypatch.setattr(replay, "MOST_BYTES", 2.5 * buffer.nbytes)
    assert len(cache_batches(batches(), 4)) == 3


def test_pairs_alternate_and_settle_after_each_switch():
    clock = FakeClock()
    calls = []

    def block(name, seconds, steps):
        calls.append(f"{name}{steps}")
        clock.spend(seconds * steps)
        return seconds

    loader = partial(block, "L", 0.03)
    cached = partial(block, "R", 0.01)
    pairs = time_pairs(loader, cached, clock, block_seconds=0.2, block_steps=range(8, 99), settle=3)
    assert list(islice(pairs, 3)) == [(0.03, 0.01)] * 3
    assert " ".join(calls) == "R4 R3 R20 L3 L20 L20 R3 R20 R20 L3 L20"


def test_a_drift_of_30_percent_does_not_hide_a_cost_of_5_percent():
    clock = FakeClock()

    def step(cost):
        clock.spend(0.01 * cost * (1 + 0.3 * math.sin(clock.now / 2)))

    loader, cached = (partial(time_steps, repeat(cost), step, clock) for cost in (1.05, 1))
    pairs = islice(time_pairs(loader, cached, clock, block_seconds=0.2, block_steps=range(8, 99)), 20)
    assert median(with_loader / replayed for with_loader, replayed in pairs) == pytest.approx(1.05, abs=0.015)
