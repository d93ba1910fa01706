import pytest
import torch
from torch_geometric import nn as reference

from loaderbench.models.graph import build_graph_model

MODELS = [("gcn", reference.GCN, 64), ("graphsage", reference.GraphSAGE, 128)]
pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR")


def scene():
    generator = torch.Generator().manual_seed(0)
    x = torch.rand(30, 12, generator=generator) * (torch.rand(30, 12, generator=generator) < 0.3)
    x[[0, 29]] = 0  # no features; and the nodes from 25 on have no neighbour
    return x, torch.randint(25, (2, 80), generator=generator)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("name", "theirs", "hidden"), MODELS)
def test_outputs_and_gradients_are_those_of_pyg(name, theirs, hidden, sparse):
    x, edges = scene()
    ours, expected = build_graph_model(name, 12, 3).eval(), theirs(12, hidden, 2, 3).eval()
    for conv in ours.convs if name == "gcn" else ():
        torch.nn.init.normal_(conv.bias)
    expected.load_state_dict(ours.state_dict())
    outputs = ours(x.to_sparse_csr() if sparse else x, edges), expected(x, edges)
    torch.testing.assert_close(*outputs)
    for output in outputs:
        output.square().mean().backward()
    torch.testing.assert_close([p.grad for p in ours.parameters()], [p.grad for p in expected.parameters()])


def test_sparse_dropout_drops_half_and_doubles_the_rest():
    model = build_graph_model("gcn", 100, 2)
    torch.manual_seed(0)
    kept = model._project(torch.ones(100, 100).to_sparse_csr(), torch.eye(100))
    assert kept.unique().tolist() == [0, 2] and kept.mean() == pytest.approx(1, abs=0.05)


def test_first_weights_follow_the_seed_alone():
    first, again, other = (next(build_graph_model("graphsage", 5, 2, seed).parameters()) for seed in (1, 1, 2))
    assert first.equal(again) and not first.equal(other)


@pytest.mark.parametrize(
    ("name", "options", "words"), [("gat", {}, "gcn, graphsage"), ("gcn", {"dropout": 1}, "dropout")]
)
def test_bad_options_are_named(name, options, words):
    with pytest.raises(ValueError, match=words):
        build_graph_model(name, 5, 2, **options)
