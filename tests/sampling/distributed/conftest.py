import pytest

from tests.sampling.simulated_ranks import SimulatedRanks


@pytest.fixture
def on_ranks(monkeypatch):
    return SimulatedRanks(monkeypatch).build
