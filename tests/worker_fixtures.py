import pytest

from loaderbench.jit import spin_pool, work_queue
from loaderbench.loading.fetcher import Fetcher
from loaderbench.loading.workers import prefetch_policy


@pytest.fixture
def eager_threads(monkeypatch):
    """Batches are made ahead on threads from the first on, however quick they are."""
    monkeypatch.setattr(prefetch_policy.PrefetchPolicy, "slow", True)
    monkeypatch.setattr(prefetch_policy, "_SLOW_IN_A_ROW", 0)
    monkeypatch.setattr(Fetcher, "shares", False)


@pytest.fixture
def eager_spin_pool(monkeypatch):
    """A spin pool shares every kernel call, a sample a claim, whatever the caller does, on however few cores."""
    monkeypatch.setattr(prefetch_policy, "_EAGER_SECONDS", -1)
    monkeypatch.setattr(prefetch_policy, "_SLOW_SECONDS", float("inf"))
    monkeypatch.setattr(spin_pool, "cores_per_rank", lambda: 64)
    monkeypatch.setattr(spin_pool, "_PATIENCE_SECONDS", 5)
    for name in ("_LEAST_WORK", "LEAST_UNAWAITED_WORK", "_CLAIMED_WORK"):
        monkeypatch.setattr(work_queue, name, 0)


@pytest.fixture(params=["eager_threads", "eager_spin_pool"])
def any_threads(request):
    request.getfixturevalue(request.param)
