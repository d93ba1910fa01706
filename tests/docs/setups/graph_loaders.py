# ruff: noqa: F821
from pathlib import Path

import pytest

from tests.graphs.planetoid_files import write_planetoid

pytest.importorskip("torch_geometric")
monkeypatch.setenv("LOADERBENCH_CACHE", str(Path("cache").absolute()))
write_planetoid("cache/datasets/cora", "cora")
write_planetoid("data/planetoid", "citeseer")
