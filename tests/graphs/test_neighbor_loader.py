import threading
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare
from torch.utils.data import DataLoader, TensorDataset

import loaderbench as lb
from loaderbench.graphs.adjacency import Adjacency
from tests.graphs.made_up import Data, assert_is_part_of, random_graph, stream

pyg = pytest.importorskip("torch_geometric")


def assert_is_a_sample(batch, graph, fanouts):
    """Each node has as many distinct edges as its hop allows, and each later node was reached by the hop before."""
    assert_is_part_of(batch, graph)
    assert len(set(batch.n_id.tolist())) == len(batch.n_id) and len(set(batch.e_id.tolist())) == len(batch.e_id)
    degrees = torch.bincount(graph.edge_index[1], minlength=graph.num_nodes)[batch.n_id]
    hops = torch.arange(len(batch.n_id)).split(batch.num_sampled_nodes)
    for hop, (sources, targets) in enumerate(batch.edge_index.split(batch.num_sampled_edges, 1)):
        wanted = degrees[hops[hop]] if fanouts[hop] < 0 else degrees[hops[hop]].clamp(max=fanouts[hop])
        assert torch.equal(targets, hops[hop].repeat_interleave(wanted))
        earlier = set(torch.cat(hops[: hop + 1]).tolist())
        assert set(sources.tolist()) - earlier == set(hops[hop + 1].tolist())


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    nodes=st.integers(1, 300),
    edges=st.integers(0, 4000),
    fanouts=st.lists(st.sampled_from([-1, 0, 1, 2, 5, 70]), min_size=1, max_size=3),
    size=st.integers(20, 200),
)
def test_batches_are_samples_of_the_graph(nodes, edges, fanouts, size):
    graph = random_graph(nodes, edges, seed=edges)
    batches = list(lb.NeighborLoader(graph, fanouts, batch_size=size, shuffle=True, seed=0))
    for batch in batches:
        assert_is_a_sample(batch, graph, fanouts)
    assert sorted(torch.cat([batch.n_id[: batch.batch_size] for batch in batches]).tolist()) == list(range(nodes))


def test_wide_indices_and_a_wrapped_counter_change_nothing(monkeypatch):
    graph = random_graph()
    expected = stream(lb.NeighborLoader(graph, [3, 2], batch_size=8, seed=0))
    loader = lb.NeighborLoader(graph, [3, 2], batch_size=8, seed=0, num_workers=0)
    next(iter(loader))
    loader._adjacency._spare[0]._base = 2**31 - 200
    loader.set_epoch(0)
    assert stream(loader) == expected
    monkeypatch.setattr("loaderbench.graphs.adjacency._NARROW_BELOW", 0)
    assert stream(lb.NeighborLoader(graph, [3, 2], batch_size=8, seed=0)) == expected


def test_messages_flow_into_the_seeds():
    chain = Data(edge_index=torch.tensor([[0, 1, 2], [1, 2, 3]]), num_nodes=5)
    found = stream(lb.NeighborLoader(chain, [-1, -1], [2, 0, 4]))
    assert found == [([2, 1, 0], [[1, 2], [0, 1]]), ([0], [[], []]), ([4], [[], []])]


def test_every_subset_of_neighbours_is_as_likely_and_draws_are_independent():
    stars = Data(edge_index=torch.stack([2 + torch.arange(12), torch.arange(12) // 6]), num_nodes=14)
    loader = lb.NeighborLoader(stars, [3], [0, 1] * 10_000, batch_size=200, seed=0)
    drawn = torch.cat([batch.e_id for batch in loader]).view(-1, 3).sort().values % 6
    subsets = list(map(tuple, drawn.tolist()))
    assert set(subsets) == set(combinations(range(6), 3))
    assert chisquare(list(Counter(subsets).values())).pvalue > 0.001
    for lag in (1, 2, 200):  # another node, the same node, the same place in the next batch
        pairs = Counter(zip(subsets, subsets[lag:], strict=False))
        assert len(pairs) == 400 and chisquare(list(pairs.values())).pvalue > 0.001


def test_a_hubs_neighbours_are_equally_likely():
    star = Data(edge_index=torch.stack([1 + torch.arange(1000), torch.zeros(1000, dtype=torch.long)]), num_nodes=1001)
    (batch,) = lb.NeighborLoader(star, [10], [0] * 5000, batch_size=5000, seed=0)
    assert chisquare(torch.bincount(batch.e_id, minlength=1000)).pvalue > 0.001


def test_all_neighbours_give_the_full_graphs_answer():
    torch.manual_seed(0)
    graph = random_graph()
    graph.edge_index, graph.edge_weight = pyg.nn.conv.gcn_conv.gcn_norm(graph.edge_index, num_nodes=60)
    sage, gcn = pyg.nn.GraphSAGE(5, 8, 2), pyg.nn.GCN(5, 8, 2, normalize=False)
    seeds = torch.tensor([59, 3, 3, 0, 17, 40, 8])  # one has no neighbour, and one is repeated
    for model in (sage, gcn):
        whole = model(graph.x, graph.edge_index, graph.edge_weight)
        for batch in lb.NeighborLoader(graph, [-1, -1], seeds, batch_size=4):
            trim = {"num_sampled_nodes_per_hop": batch.num_sampled_nodes}
            trim["num_sampled_edges_per_hop"] = batch.num_sampled_edges
            for options in ({}, trim):
                found = model(batch.x, batch.edge_index, batch.edge_weight, **options)[: batch.batch_size]
                torch.testing.assert_close(found, whole[seeds[batch.input_id]])


def test_batches_depend_on_seed_and_epoch_but_not_on_threads(monkeypatch):
    monkeypatch.setattr("loaderbench.loading.workers.prefetch_policy._SLOW_SECONDS", 0)
    graph = random_graph(500, 5000)

    def epochs(**options):
        loader = lb.NeighborLoader(graph, [3, 3], batch_size=16, **options)
        return stream(loader), stream(loader)

    first, second = epochs(seed=0, num_workers=0)
    assert first != second and epochs(seed=1)[0] not in (first, second)
    assert epochs(seed=0, num_workers=1) == epochs(seed=0, num_workers=4) == (first, second)
    unseeded = []
    for seed in (5, 5, 6):
        torch.manual_seed(seed)
        unseeded.append(epochs(shuffle=True))
    assert unseeded[0] == unseeded[1] != unseeded[2]

    before = threading.active_count()
    batches = iter(lb.NeighborLoader(graph, [3, 3], batch_size=16, num_workers=2))
    assert len([next(batches) for _ in range(8)]) == 8 and threading.active_count() > before
    del batches
    assert threading.active_count() == before


def test_any_batches_of_ids_will_do():
    graph, ids = random_graph(), torch.arange(5, 45)
    expected = stream(lb.NeighborLoader(graph, [2, 2], ids, batch_size=16, seed=0))
    for batches in (
        DataLoader(ids, 16),
        DataLoader(TensorDataset(ids.int()), 16),
        lb.TensorizedIds(ids, 16),
        DataLoader(lb.TensorizedIds(ids, 16), batch_size=None),
        [part.tolist() for part in ids.split(16)],
        [part.numpy() for part in ids.split(16)],
    ):
        loader = lb.NeighborLoader(graph, [2, 2], ids=batches, seed=0)
        assert len(loader) == 3 and stream(loader) == expected
    mask = pyg.utils.index_to_mask(ids, 60)
    assert stream(lb.NeighborLoader(graph, [2, 2], mask, batch_size=16, seed=0)) == expected


@pytest.mark.parametrize("ids", [DataLoader(range(60), 60, shuffle=True), lb.TensorizedIds(torch.arange(60), 60, True)])
def test_given_ids_are_shuffled_each_epoch(ids):
    loader = lb.NeighborLoader(random_graph(), [], ids=ids, seed=0)
    first, second = stream(loader), stream(loader)
    loader.set_epoch(0)
    assert first != second and stream(loader) == first


def test_a_spent_iterator_is_not_taken_for_an_empty_epoch():
    loader = lb.NeighborLoader(random_graph(), [2], ids=iter([[1, 2]]))
    assert len(stream(loader)) == 1
    with pytest.raises(ValueError, match="only once"):
        stream(loader)


def test_a_changed_graph_counts_from_the_next_pass():
    graph = random_graph()
    loader = lb.NeighborLoader(graph, [-1], batch_size=60)
    for change in (
        lambda: graph.edge_index.copy_(graph.edge_index.flip(0)),
        lambda: graph.update({"y": graph.y + 1}),
        lambda: setattr(loader, "graph", random_graph(80, seed=1)),
    ):
        stream(loader)
        change()
        assert_is_a_sample(next(iter(loader)), loader.graph, [-1])


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"num_neighbors": 10}, TypeError, "num_neighbors"),
        ({"num_neighbors": [-2]}, ValueError, "num_neighbors"),
        ({"num_neighbors": [0.5]}, ValueError, "num_neighbors"),
        ({"input_nodes": [60]}, IndexError, "input_nodes has node 60"),
        ({"input_nodes": [-1]}, IndexError, "input_nodes has node -1"),
        ({"input_nodes": [1.5]}, TypeError, "input_nodes"),
        ({"input_nodes": np.ones(59, bool)}, ValueError, "mask of shape"),
        ({"ids": [[0, 60]]}, IndexError, "has node 60"),
        ({"ids": [[-1]]}, IndexError, "has node -1"),
        ({"ids": [{"paper": [0]}]}, TypeError, "ids"),
        ({"ids": torch.arange(4)}, TypeError, "input_nodes"),
        ({"ids": [[0]], "shuffle": True}, ValueError, "Leave out"),
        ({"num_workers": -1}, ValueError, "num_workers"),
        ({"seed": 0.5}, TypeError, "seed"),
        ({"graph": pyg.data.HeteroData()}, TypeError, "to_homogeneous"),
        ({"graph": Data(edge_index=torch.zeros(5, 2).long(), num_nodes=3)}, ValueError, "2 x E"),
        ({"graph": Data(edge_index=torch.tensor([[0], [3]]), num_nodes=3)}, IndexError, "edge_index has node 3"),
    ],
)
def test_bad_input_is_named(options, error, words):
    with pytest.raises(error, match=words):
        list(lb.NeighborLoader(**{"graph": random_graph(), "num_neighbors": [2], **options}))


@pytest.mark.parametrize("edge", [0, 500, 999])
def test_threads_that_share_the_digest_see_any_changed_edge(monkeypatch, edge):
    monkeypatch.setattr("loaderbench.graphs.adjacency._HASHED_AT_ONCE", 1000)
    edges = torch.zeros(2, 1000, dtype=torch.int64)
    adjacency = Adjacency(edges, 2)
    assert adjacency.describes(edges, 2, threads=3)
    edges[edge % 2, edge] = 1
    assert not adjacency.describes(edges, 2, threads=3)
