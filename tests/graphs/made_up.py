"""Graphs for the loaders' tests."""

import pytest
import torch

Data = pytest.importorskip("torch_geometric.data").Data


def random_graph(nodes=60, edges=400, seed=0, features=5):
    """Directed, with loops, repeated edges, hubs, and nodes that have no edge."""
    generator = torch.Generator().manual_seed(seed)
    ends = (torch.rand(2, edges, generator=generator) ** 2 * 0.9 * nodes).long()
    return Data(
        x=torch.rand(nodes, features, generator=generator),
        y=torch.arange(nodes) % 3,
        edge_index=ends,
        edge_weight=torch.rand(edges, generator=generator),
    )


def stream(batches):
    return [(batch.n_id.tolist(), batch.edge_index.tolist()) for batch in batches]


def assert_is_part_of(batch, graph):
    assert torch.equal(batch.n_id[batch.edge_index], graph.edge_index[:, batch.e_id])
    assert torch.equal(batch.x, graph.x[batch.n_id]) and torch.equal(batch.y, graph.y[batch.n_id])
    assert torch.equal(batch.edge_weight, graph.edge_weight[batch.e_id])
    assert batch.num_nodes == len(batch.n_id)
