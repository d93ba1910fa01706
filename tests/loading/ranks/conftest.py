import pytest

from loaderbench.loading.ranks.meeting import Meeting


@pytest.fixture
def on_ranks(monkeypatch):
    """`on_ranks(n, make)` builds each rank's loader in this process. They cannot meet, so they need a seed."""
    monkeypatch.setattr(Meeting, "hold", lambda *arguments: [])

    def build(ranks, make):
        loaders = [make() for _ in range(ranks)]
        for rank, loader in enumerate(loaders):
            loader._progress.meeting._place = rank, ranks
        return loaders

    return build
