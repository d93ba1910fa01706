import pytest

from loaderbench.jit import spin_pool as crew
from loaderbench.jit import work_queue as sharing
from loaderbench.loading.fetcher import Fetcher
from loaderbench.loading.workers import prefetch_policy as pace


@pytest.fixture
def eager_threads(monkeypatch):
    """Batches are made ahead on threads from the first on, however quick they are."""
    monkeypatch.setattr(pace.PrefetchPolicy, "slow", True)
    monkeypatch.setattr(pace, "_SLOW_IN_A_ROW", 0)
    monkeypatch.setattr(Fetcher, "shares", False)


@pytest.fixture
def eager_spin_pool(monkeypatch):
    """A crew shares every kernel call, a sample a claim, whatever the caller does and however few cores there are."""
    monkeypatch.setattr(pace, "_EAGER_SECONDS", -1)
    monkeypatch.setattr(pace, "_SLOW_SECONDS", float("inf"))
    monkeypatch.setattr(crew, "cores_per_rank", lambda: 64)
    monkeypatch.setattr(crew, "_PATIENCE_SECONDS", 5)
    for name in ("_LEAST_WORK", "LEAST_UNAWAITED_WORK", "_CLAIMED_WORK"):
        monkeypatch.setattr(sharing, name, 0)


@pytest.fixture(params=["eager_threads", "eager_spin_pool"])
def any_threads(request):
    request.getfixturevalue(request.param)
