import copy

import numpy as np
import pytest
import torch

import loaderbench as lb
from tests.graphs.made_up import Data, assert_is_part_of, random_graph

pyg = pytest.importorskip("torch_geometric")


def test_every_kind_of_attribute_is_gathered():
    graph, wide = random_graph(), torch.rand(60, 40)
    of_nodes = {
        "mask": wide[:, 0] > 0.5,
        "small": (wide[:, 0] * 100).short(),
        "halves": wide.bfloat16(),
        "cube": wide.view(60, 4, 10).double(),
        "columns": wide[:, 3:9],
        "column": wide[:, 7],
        "strided": wide[:, ::2],
        "repeated": wide[:1].expand(60, -1),
        "complex": wide.cfloat(),
        "nothing": wide[:, :0],
    }
    graph.update(of_nodes)
    graph.update({"names": [f"n{node}" for node in range(60)], "array": wide.numpy(), "sparse": wide.to_sparse()})
    graph.update({"edge_attr": torch.rand(400, 3), "title": "mine", "elsewhere": wide.to("meta"), "num_nodes": 60})
    graph.edge_index = pyg.EdgeIndex(graph.edge_index.int())
    for batch in lb.NeighborLoader(graph, [2, 2], batch_size=25):
        for key, value in of_nodes.items():
            assert batch[key].dtype == value.dtype and torch.equal(batch[key], value[batch.n_id]), key
        assert batch.names == [f"n{node}" for node in batch.n_id] and batch.title == "mine"
        assert np.array_equal(batch.array, wide[batch.n_id]) and torch.equal(batch.sparse.to_dense(), wide[batch.n_id])
        assert torch.equal(batch.edge_attr, graph.edge_attr[batch.e_id]) and batch.num_nodes == len(batch.n_id)
        assert batch.elsewhere.is_meta and len(batch.elsewhere) == len(batch.n_id)
    assert "n_id" not in graph and len(graph.x) == 60


def test_a_graph_with_as_many_edges_as_nodes_goes_by_the_names():
    graph = random_graph(60, 60)
    assert_is_part_of(next(iter(lb.NeighborLoader(graph, [2], batch_size=9, shuffle=True, seed=0))), graph)


def test_what_is_done_to_a_batch_does_not_reach_the_next_epoch():
    graph = random_graph()
    assert graph.is_node_attr("y")
    loader = lb.NeighborLoader(graph, [2], batch_size=9)
    batch = next(iter(loader))
    batch.y = batch.y[:9]
    assert not batch.is_node_attr("y")
    assert_is_part_of(next(iter(loader)), graph)


def test_an_attribute_that_did_not_grow_with_the_graph_is_named():
    graph = random_graph()
    loader = lb.NeighborLoader(graph, [2], batch_size=9)
    next(iter(loader))
    graph.edge_index = graph.edge_index.repeat(1, 2)
    with pytest.raises(ValueError, match="edge_weight has 400 rows, but the graph has 60 nodes and 800 edges"):
        next(iter(loader))


def test_gradients_reach_learned_features():
    graph = random_graph()
    graph.x.requires_grad_()
    batch = next(iter(lb.NeighborLoader(graph, [2], batch_size=4)))
    batch.x.sum().backward()
    assert graph.x.grad[:, 0].nonzero().flatten().tolist() == sorted(batch.n_id.tolist())


@pytest.mark.parametrize("width", [64, 65, 100, 127, 128, 1433])
def test_large_attributes_are_streamed_whole(width):
    nodes = (5 << 20) // width + 1
    graph = random_graph(nodes, 10, features=1)
    graph.x = torch.randint(256, (nodes, width), dtype=torch.uint8)
    (batch,) = lb.NeighborLoader(graph, [1], batch_size=nodes, shuffle=True)
    assert_is_part_of(batch, graph)


@pytest.mark.parametrize("width", [4001, 12_000])
def test_rows_of_an_attribute_beyond_the_caches_are_whole(width):
    graph = random_graph(40_000, 10, features=1)
    graph.x = torch.randint(256, (40_000 + width,), dtype=torch.uint8).unfold(0, width, 1)[:-1]  # rows that overlap
    assert_is_part_of(next(iter(lb.NeighborLoader(graph, [1], batch_size=1500, shuffle=True))), graph)


def test_memory_is_used_again_but_never_while_anything_refers_to_it():
    graph = random_graph(2000, 20_000, features=64)
    loader = lb.NeighborLoader(graph, [5, 5], batch_size=100, shuffle=True, seed=0, num_workers=2)
    kept = [(batch.n_id.clone(), batch.x[1:].numpy()) for batch in loader]
    assert len({batch.x.data_ptr() for batch in loader}) < len(loader) / 2
    assert all(np.array_equal(rows, graph.x[n_id[1:]]) for n_id, rows in kept)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_graph_on_the_gpu_gives_batches_there():
    graph = random_graph().cuda()
    for batch in lb.NeighborLoader(graph, [2, 2], batch_size=25):
        assert batch.x.is_cuda and batch.edge_index.is_cuda
        assert_is_part_of(batch.cuda(), graph)


def test_pyg_keeps_a_graphs_attributes_in_its_private_mapping():
    """`Attributes.assemble` writes there, on a shallow copy."""
    template = Data(x=torch.zeros(1))
    batch = copy.copy(template)
    batch._store._mapping.update(y=1)
    assert batch.y == 1 and "y" not in template
