import importlib.util
import sys

import numpy as np
import pytest
import torch

from loaderbench.contenders.contender import Job, UnavailableError
from loaderbench.contenders.graphs.task import Ids, NeighborTask
from loaderbench.measuring.graph_peers import measure_where_installed
from loaderbench.measuring.graph_workloads import make_graph_contender
from loaderbench.measuring.power_law import power_law_edges

TINY = {"cases": "large graph, fan-out 10-10, batch 128", "nodes": 500, "window": 0.001, "workers": 0, "seed": 0}


def test_the_graph_is_simple_symmetric_sorted_and_has_a_power_laws_tail():
    sources, targets = power_law_edges(50_000, 20).numpy()
    pairs = targets * 50_000 + sources
    assert (np.diff(pairs) > 0).all() and (sources != targets).all()
    assert np.array_equal(np.sort(sources * 50_000 + targets), pairs)
    degrees = np.bincount(targets)
    exponent = 1 + 1 / np.log(degrees[degrees >= 50] / 49.5).mean()  # Hill's estimate
    assert 2.4 < exponent < 2.7 and 19 < degrees.mean() <= 20


@pytest.mark.parametrize("loader", ["stock", "tensorized", "pyg"])
def test_the_samplers_do_the_same_work(loader):
    pytest.importorskip("pyg_lib" if loader == "pyg" else "torch_geometric")
    edges, x = power_law_edges(200, 6), torch.rand(200, 3)
    job = Job(NeighborTask(200, edges, {"x": x}, (2, -1)), 16)
    seeds, batch = next(iter(make_graph_contender(loader, job).loader(0)))
    n_id, local, degrees = batch["n_id"], batch["edge_index"], torch.bincount(edges[1], minlength=200)
    assert len(seeds) == 16 and n_id[:16].tolist() == list(range(16)) and torch.equal(batch["x"], x[n_id])
    assert torch.equal(n_id[local], edges[:, batch["e_id"]])
    drawn = torch.bincount(local[1], minlength=len(n_id))
    first_hop = [node for node in local[0, local[1] < 16].unique() if node >= 16]
    assert torch.equal(drawn[:16], degrees[:16].clamp(max=2))
    assert first_hop and all(drawn[node] == degrees[n_id[node]] for node in first_hop)


@pytest.mark.parametrize("loader", ["stock", "tensorized"])
def test_an_epoch_of_typed_ids_has_each_once(loader):
    ids = {"a": torch.arange(30), "b": torch.arange(7)}
    counted = list(make_graph_contender(loader, Job(Ids(ids), 8, shuffle=True)).loader(0))
    assert [len(seeds) for seeds, _ in counted] == [8, 8, 8, 8, 5]
    for key, values in ids.items():
        assert torch.equal(torch.cat([batch[key] for _, batch in counted if key in batch]).sort().values, values)


@pytest.mark.skipif(importlib.util.find_spec("dgl") is not None, reason="DGL is installed")
def test_a_peer_that_is_missing_gives_the_fix(monkeypatch, tmp_path):
    monkeypatch.delenv("LOADERBENCH_DGL_PYTHON", raising=False)
    with pytest.raises(UnavailableError, match="Set LOADERBENCH_DGL_PYTHON"):
        measure_where_installed("dgl", **TINY)
    monkeypatch.setenv("LOADERBENCH_DGL_PYTHON", str(tmp_path / "nothing"))
    with pytest.raises(UnavailableError, match="LOADERBENCH_DGL_PYTHON cannot be run"):
        measure_where_installed("graphbolt", **TINY)


def test_a_loader_is_timed_in_the_python_that_is_named(monkeypatch):
    monkeypatch.setattr("loaderbench.measuring.graph_peers.VARIABLES", {"stock": "ELSEWHERE"})
    monkeypatch.setattr("loaderbench.measuring.graph_peers.measure_graphs", None)
    monkeypatch.setenv("ELSEWHERE", sys.executable)
    (case,) = measure_where_installed("stock", **TINY)
    assert case.name == TINY["cases"] and case.images and case.workers == 0
