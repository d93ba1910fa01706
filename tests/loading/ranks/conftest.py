import pytest

from loaderbench.sampling.distributed.rendezvous import Rendezvous


@pytest.fixture
def on_ranks(monkeypatch):
    """`on_ranks(n, make)` builds each rank's loader in this process. They cannot meet, so they need a seed."""
    monkeypatch.setattr(Rendezvous, "hold", lambda *arguments: [])

    def build(ranks, make):
        loaders = [make() for _ in range(ranks)]
        for rank, loader in enumerate(loaders):
            loader._epochs.rendezvous._place = rank, ranks
        return loaders

    return build
