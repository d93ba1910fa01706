import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import loaderbench
from loaderbench.contenders.contender import Job, UnavailableError
from loaderbench.contenders.graphs.allocator import tcmalloc_for
from loaderbench.contenders.graphs.task import Ids, NeighborTask
from loaderbench.measuring.graph_peers import PACKAGES, VARIABLES, measure_where_installed
from loaderbench.measuring.graph_workloads import make_graph_contender
from loaderbench.measuring.power_law import power_law_edges

CASE = "large graph without features, fan-out 10-10, batch 128"
TINY = {"cases": CASE, "nodes": 500, "window": 0.001, "workers": 0, "seed": 0}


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
    assert case.name == CASE and case.images and case.workers == 0


def fake_python(folder, script):
    python = folder / "bin" / "python"
    python.parent.mkdir()
    python.write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    return str(python)


@pytest.mark.skipif(sys.platform != "linux", reason="preloading is Linux's")
def test_a_peer_gets_the_tcmalloc_of_its_environment(monkeypatch, tmp_path):
    python = fake_python(tmp_path, 'echo "preloaded $LD_PRELOAD." >&2')
    monkeypatch.setattr("ctypes.util.find_library", {"tcmalloc": "the system's"}.get)
    assert tcmalloc_for(python) == "the system's"
    library = tmp_path / "lib" / "libtcmalloc.so.4"
    library.parent.mkdir()
    library.touch()
    monkeypatch.setenv("LOADERBENCH_DGL_PYTHON", python)
    monkeypatch.setenv("LD_PRELOAD", "libm.so.6")
    with pytest.raises(RuntimeError, match=f"preloaded {library} libm.so.6"):
        measure_where_installed("dgl", **TINY)


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_a_peers_python_that_lacks_a_package_gives_the_fix(monkeypatch, tmp_path):
    monkeypatch.setenv("LOADERBENCH_PYG_PYTHON", fake_python(tmp_path, "echo ModuleNotFoundError >&2"))
    with pytest.raises(RuntimeError, match=r"bin/python -m pip install .*xxhash"):
        measure_where_installed("pyg", **TINY)


IMPORTS = """
import builtins, sys
found, real = set(), builtins.__import__
def noting(name, scope=None, *rest, **named):
    if (scope or {}).get("__name__", "").startswith("loaderbench"):
        found.add(name.partition(".")[0])
    return real(name, scope, *rest, **named)
builtins.__import__ = noting
import loaderbench.contenders.graphs.dgl, loaderbench.contenders.graphs.pyg
from loaderbench.measuring.graph_peers import measure_graphs
measure_graphs("stock", "ids in a tensor*", 100, 0.001, 0, 0)
print(*found - sys.stdlib_module_names)
"""


def test_timing_a_peer_needs_only_the_listed_packages():
    found = subprocess.run([sys.executable, "-c", IMPORTS], capture_output=True, text=True, check=True).stdout.split()
    with_torch = {"loaderbench", "torch", "torchvision", "numpy", "PIL", "filelock"}
    assert {name.replace("_", "-") for name in set(found) - with_torch} == set(PACKAGES)


PEERS_BATCH = """
import torch
from loaderbench.contenders.contender import Job
from loaderbench.contenders.graphs.task import NeighborTask
from loaderbench.measuring.graph_workloads import make_graph_contender, power_law_edges
edges, x, y = power_law_edges(3000, 20), torch.rand(3000, 4), torch.arange(3000) * 2
degrees = torch.bincount(edges[1], minlength=3000)
for name in ("dgl", "graphbolt"):
    job = Job(NeighborTask(3000, edges, {"x": x, "y": y}, (3, 5)), 64)
    seeds, batch = next(iter(make_graph_contender(name, job).loader(0)))
    if name == "dgl":
        nodes, _, blocks = batch
        x.neg_()  # a lazy gather would see this
        features, labels = -blocks[0].srcdata["x"], blocks[-1].dstdata["y"]
    else:
        nodes, blocks, features, labels = batch.input_nodes.long(), batch.blocks, batch.node_features["x"], batch.labels
    assert torch.equal(features, x[nodes]) and torch.equal(labels, y[:64]) and len(seeds) == 64
    for block, fanout in zip(blocks, (5, 3)):
        assert torch.equal(block.in_degrees().long(), degrees[nodes[: block.num_dst_nodes()]].clamp(max=fanout))
"""


@pytest.mark.skipif(VARIABLES["dgl"] not in os.environ, reason="needs DGL's Python")
def test_dgls_loaders_sample_and_gather_all_that_is_asked():
    environment = os.environ | {"PYTHONPATH": str(Path(loaderbench.__file__).parents[1]), "DGLBACKEND": "pytorch"}
    command = [os.environ[VARIABLES["dgl"]], "-c", PEERS_BATCH]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
