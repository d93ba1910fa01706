import pytest

from loaderbench.loading import threads


@pytest.fixture
def eager_threads(monkeypatch):
    """Threads from the first batch on, however quick it is."""
    monkeypatch.setattr(threads.Pace, "slow", True)
    monkeypatch.setattr(threads, "_SLOW_IN_A_ROW", 0)
