import pytest
import torch
from ignite.engine import Events
from torch_geometric.nn import GAT

from loaderbench.training.graphs import Clusters, FullGraph, GraphTask, Injection, Neighbours, add_pseudo_labels
from loaderbench.training.graphs.sampling import stock_ids
from loaderbench.training.trainer import Stage, Trainer
from tests.training.graphs.scenes import new_trainer, small_graph

ATTACK = Injection(nodes=2, edges=5, steps=2)
SAMPLINGS = {
    "full": FullGraph(),
    "full, stock": FullGraph(16, stock_ids),
    "neighbours": Neighbours(16, (2, 2)),
    "neighbours, stock": Neighbours(16, (2, 2), stock_ids),
    "clusters": Clusters(2, 12),
}
every_sampling = pytest.mark.parametrize("sampling", SAMPLINGS.values(), ids=SAMPLINGS)


def assert_same_weights(one, other):
    torch.testing.assert_close(one.model.state_dict(), other.model.state_dict(), rtol=0, atol=0)


@every_sampling
@pytest.mark.parametrize("inductive", [False, True])
def test_an_epoch_scores_each_training_node_once_and_no_other(sampling, inductive):
    graph = small_graph()
    graph.x = torch.cat([torch.arange(1.0, 121)[:, None], graph.x.to_dense()[:, 1:]], dim=1).to_sparse_csr()
    trainer = new_trainer(graph=graph, sampling=sampling, inductive=inductive, attack=ATTACK)
    edges, scored = set(map(tuple, graph.edge_index.T.tolist())), []
    for batch in trainer.task.training_batches(trainer.model, 1, 0):
        ids = batch.x.to_dense()[:, 0].round().long() - 1  # -1 for an injected node
        assert batch.labels.equal(graph.y[ids[batch.targets]])
        assert all(-1 in pair or tuple(pair) in edges for pair in ids[batch.edge_index].T.tolist())
        assert not inductive or graph.train_mask[ids[ids >= 0]].all()
        scored += ids[batch.targets].tolist()
    assert sorted(scored) == list(range(10, 34))


@every_sampling
def test_it_learns(sampling):
    trainer = new_trainer("graphsage", sampling=sampling, stages=[Stage(15)]).fit()
    assert trainer.evaluate(trainer.task.split("test"))["accuracy"] > 0.7


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", ["gcn", "graphsage"])
def test_mixed_precision_stays_near_float32(name, precision):
    plain, mixed = (new_trainer(name, attack=ATTACK, dropout=0, precision=p).fit() for p in ("float32", precision))
    assert mixed.best.score != plain.best.score == pytest.approx(mixed.best.score, rel=0.1)


def test_any_pyg_model_trains_on_dense_features():
    graph = small_graph()
    graph.x = graph.x.to_dense()
    torch.manual_seed(0)
    model, task = GAT(48, 8, 2, 3), GraphTask(graph, Neighbours(16), attack=ATTACK)
    trainer = Trainer(model, task, torch.optim.Adam(model.parameters(), 0.05), stages=[Stage(10)], progress=None)
    assert trainer.fit().best.score > 0.7


def label_more(trainer):
    add_pseudo_labels(trainer.model, trainer.task, 4)


def test_no_label_outside_training_and_validation_reaches_the_model():
    graph, other = small_graph(), small_graph()
    hidden = ~(graph.train_mask | graph.val_mask)
    other.y[hidden] = (other.y[hidden] + 1) % 3
    options = dict(attack=ATTACK, stages=[Stage(3), Stage(3, label_more)])
    first = new_trainer(graph=graph, **options).fit()
    assert_same_weights(first, new_trainer(graph=other, **options).fit())
    assert first.task.graph.train_mask.sum() > graph.train_mask.sum() == 24  # the caller's graph is as it was


@pytest.mark.parametrize(("inductive", "same"), [(True, True), (False, False)])
def test_inductive_training_is_blind_to_other_nodes(inductive, same):
    graph, other = small_graph(), small_graph()
    graph.x = graph.x.to_dense()
    other.x = torch.where(graph.train_mask[:, None], graph.x, 1 - graph.x)
    logs = [new_trainer(graph=each, inductive=inductive, attack=ATTACK).fit().log for each in (graph, other)]
    assert ([epoch["loss"] for epoch in logs[0]] == [epoch["loss"] for epoch in logs[1]]) == same


def test_inductive_self_training_is_blind_to_the_test_nodes():
    graph, other = small_graph(), small_graph()
    graph.x = graph.x.to_dense()
    other.x = torch.where(graph.test_mask[:, None], 1 - graph.x, graph.x)
    options = dict(inductive=True, monitor="loss", stages=[Stage(3), Stage(3, label_more)])
    assert_same_weights(*(new_trainer(graph=each, **options).fit() for each in (graph, other)))


def test_each_attack_starts_from_the_clean_graph():
    trainer, nodes = new_trainer(attack=ATTACK), []
    for engine in (trainer.engine, trainer.evaluator):
        engine.add_event_handler(Events.ITERATION_STARTED, lambda engine: nodes.append(engine.state.batch.x.shape[0]))
    trainer.fit()
    assert nodes == [120, 120, *[122, 120] * 3]


def die():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("sampling", "options"),
    [*((each, {}) for each in SAMPLINGS.values()), (FullGraph(), {"precision": "float16", "inductive": True})],
    ids=[*SAMPLINGS, "float16"],
)
def test_a_run_that_dies_in_every_epoch_ends_bit_for_bit_the_same(sampling, options, tmp_path):
    def shake(trainer):  # in place, and at random
        trainer.task.graph.x.values().mul_(1 + torch.rand(trainer.task.graph.x.values().shape) / 10)
        torch.nn.init.normal_(trainer.model.convs[1].bias, std=0.1)

    stages = [Stage(2, after=shake), Stage(3, before=label_more), Stage(2, before=shake)]
    options = dict(options, sampling=sampling, attack=ATTACK, stages=stages, patience=2)
    whole = new_trainer(**options).fit()
    for done in range(1, len(whole.log) + 1):
        torch.manual_seed(done)
        resumed = new_trainer(**options)
        resumed.engine.add_event_handler(Events.ITERATION_COMPLETED(lambda e, _, at=done: e.state.epoch > at), die)
        if done < len(whole.log):
            with pytest.raises(KeyboardInterrupt):
                resumed.fit(tmp_path)
    started = []
    resumed.engine.add_event_handler(Events.EPOCH_STARTED, lambda: started.append(True))
    assert resumed.fit(tmp_path).log == whole.log and len(started) == 1
    assert_same_weights(resumed, whole)
    torch.testing.assert_close(
        *(each.parts["updates"].state_dict()["optimizers"][0]["state"] for each in (resumed, whole)), rtol=0, atol=0
    )


def test_another_run_never_picks_up_a_checkpoint(tmp_path):
    other = small_graph()
    other.y[10] = 2
    changes = [{}, {"graph": other}, {"seed": 1}, {"attack": ATTACK}, {"inductive": True}, {"sampling": FullGraph(8)}]
    assert len({new_trainer(stages=[Stage(1)], **each).fit(tmp_path).checkpoint for each in changes}) == len(changes)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda graph: graph.pop("val_mask"), "no val_mask"),
        (lambda graph: graph.train_mask.fill_(False), "train_mask selects no node"),
        (lambda graph: graph.update({"train_mask": torch.arange(5)}), "Give 120 booleans"),
        (lambda graph: graph.y[11].fill_(-1), "node 11, which has no label"),
        (lambda graph: graph.test_mask[12].fill_(True), "Node 12 is in two splits"),
        (lambda graph: graph.update({"y": torch.zeros(120, 3)}), "one whole number a node"),
        (lambda graph: graph.pop("x"), r"graph\.x must be"),
    ],
)
def test_a_bad_graph_is_explained(change, words):
    graph = small_graph()
    change(graph)
    with pytest.raises(ValueError, match=words):
        GraphTask(graph)
