import pytest

from tests.graphs.planetoid_files import write_planetoid

pytest.importorskip("torch_geometric")
write_planetoid("cache/datasets/cora", "cora")
write_planetoid("data/planetoid", "citeseer")
