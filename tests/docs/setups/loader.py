# ruff: noqa: F821
from functools import partial
from types import SimpleNamespace

accelerator = SimpleNamespace(device=device)
DistributedSampler = partial(DistributedSampler, num_replicas=1, rank=0)
