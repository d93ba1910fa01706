import pytest
import torch

import loaderbench as lb
from tests.graphs.made_up import Data, assert_is_part_of, random_graph, stream

pytest.importorskip("pymetis")


@pytest.mark.parametrize(
    ("nodes", "edges", "parts", "size"), [(900, 9000, 100, 20), (30, 90, 30, 1), (40, 0, 12, 5), (9, 20, 1, 1)]
)
def test_an_epoch_has_each_node_once_with_every_edge_inside_its_batch(nodes, edges, parts, size):
    graph = random_graph(nodes, edges)
    loader = lb.ClusterLoader(graph, parts, size, shuffle=True, seed=0)
    batches = list(loader)
    assert len(batches) == len(loader) == -(-parts // size) and all(map(len, loader.parts))
    assert sorted(torch.cat([batch.n_id for batch in batches]).tolist()) == list(range(nodes))
    for batch in batches:
        assert_is_part_of(batch, graph)
        inside = torch.isin(graph.edge_index, batch.n_id).all(0).nonzero().flatten()
        assert torch.equal(batch.e_id.sort().values, inside) and batch.batch_size == batch.num_nodes


def test_parts_follow_the_communities_and_are_regrouped_each_epoch():
    members = torch.randperm(120, generator=torch.Generator().manual_seed(0)).view(6, 20)
    one_way = torch.cat([*(torch.combinations(clique) for clique in members), members[:, 0].view(3, 2)])
    loader = lb.ClusterLoader(Data(edge_index=one_way.T, num_nodes=120), 6, 2, shuffle=True, seed=0)
    assert sorted(part.tolist() for part in loader.parts) == sorted(members.sort().values.tolist())
    assert stream(loader) != stream(loader)


def test_another_graph_is_cut_anew():
    loader = lb.ClusterLoader(random_graph(), 4, 4)
    stream(loader)
    loader.graph = random_graph(70)
    assert next(iter(loader)).num_nodes == 70


@pytest.mark.parametrize("parts", [0, 61, 2.5])
def test_a_bad_number_of_parts_is_named(parts):
    with pytest.raises(ValueError, match="num_parts"):
        lb.ClusterLoader(random_graph(), parts)


def test_the_full_graph_is_one_batch_that_shares_its_tensors():
    graph = random_graph()
    loader = lb.FullGraphLoader(graph)
    (batch,) = loader
    assert len(loader) == 1 and batch.x is graph.x and batch.edge_index is graph.edge_index
    assert batch.batch_size == 60 and batch.n_id.tolist() == list(range(60)) and "n_id" not in graph
