import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from loaderbench.training.graphs import Injection
from loaderbench.training.graphs.view import View, view_of
from loaderbench.training.trainer import Stage
from tests.training.graphs.scenes import new_trainer, small_graph


class Sums(nn.Module):
    """Two classes, told apart by a linear function of a node and its neighbours."""

    def __init__(self):
        super().__init__()
        self.direction = nn.Parameter(torch.tensor([1.0, -2.0, 0.0]))

    def forward(self, x, edge_index):
        score = x.index_add(0, edge_index[1], x[edge_index[0]]) @ self.direction
        return torch.stack([-score, score], dim=1)


@pytest.mark.parametrize(("attack", "reach"), [(Injection(), 0.1), (Injection(step_size=0.3), 1.0)])
def test_on_a_linear_model_the_features_have_a_closed_form(attack, reach):
    x = torch.tensor([[1.0, 0, 0]]).repeat(40, 1)
    clean = View(x, torch.empty(2, 0, dtype=torch.long), torch.arange(10, 40), torch.zeros(30, dtype=torch.long))
    attacked = attack(Sums(), clean, seed=0)
    torch.testing.assert_close(attacked.x, torch.cat([x, torch.tensor([[-reach, reach, 0]]).repeat(10, 1)]))
    pairs = set(map(tuple, attacked.edge_index.T.tolist()))
    assert len(pairs) == 400 and pairs == {(b, a) for a, b in pairs}
    assert all(10 <= min(pair) < 40 <= max(pair) for pair in pairs)
    assert attacked.edge_index[0].bincount()[40:].tolist() == [20] * 10 and attacked.targets.equal(clean.targets)


@pytest.mark.parametrize("name", ["gcn", "graphsage"])
def test_it_beats_noise_on_sparse_and_dense_features_alike_and_leaves_the_model_alone(name):
    model = new_trainer(name, stages=[Stage(15)]).fit().model.train()
    model.zero_grad()
    clean = view_of(small_graph(), "test")
    sparse, dense = (Injection(3, 10)(model, view, 0) for view in (clean, clean._replace(x=clean.x.to_dense())))
    torch.testing.assert_close(sparse.x.to_dense(), dense.x)
    assert model.training and all(weight.grad is None for weight in model.parameters())

    noise = dense.x.clone()
    noise[120:] = noise[120:, torch.randperm(48, generator=torch.Generator().manual_seed(0))]
    model.eval()
    answers = model(clean.x, clean.edge_index)[clean.targets].argmax(1)
    losses = [cross_entropy(model(x, dense.edge_index)[clean.targets], answers) for x in (dense.x, noise)]
    assert losses[0] > losses[1]


@pytest.mark.parametrize("options", [{"nodes": 0}, {"steps": 1.5}, {"step_size": -1}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} is"):
        Injection(**options)
