"""Several ranks' loaders in one process."""

from itertools import count

import torch.distributed as dist

from loaderbench.sampling.distributed import rendezvous
from loaderbench.sampling.distributed.rendezvous import Rendezvous


class SimulatedRanks:
    """They cannot exchange seeds, so they need one. They share a store for their peeks, and wait for nobody."""

    def __init__(self, monkeypatch):
        self.collectives = 0
        self._names = count()
        store = dist.HashStore()
        monkeypatch.setattr(Rendezvous, "hold", lambda *arguments: [])
        monkeypatch.setattr(Rendezvous, "_ask", lambda _, question, in_workers=False: in_workers and question(store))
        monkeypatch.setattr(rendezvous, "collectives_run", lambda: self.collectives)
        monkeypatch.setattr(rendezvous, "_PEEK_PATIENCE", 0)
        monkeypatch.setattr(rendezvous, "_PEEK_LAG", 0)

    def build(self, ranks, make):
        name = str(next(self._names))
        loaders = [make() for _ in range(ranks)]
        for rank, loader in enumerate(loaders):
            epochs = getattr(loader._epochs, "_shared", loader._epochs)
            epochs.rendezvous._place = rank, ranks
            epochs.rendezvous._name = name
        return loaders
