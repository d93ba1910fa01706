"""The loader inside real training loops."""

import json
from pathlib import Path

import pytest
import torch
from ignite.engine import Engine, Events
from ignite.handlers import Checkpoint
from torch.utils.data import DataLoader

import loaderbench as lb
from tests.loading.sets import PLAIN, assert_same, pictures
from tests.loading.two_ranks import Recorder, trainer


def loader(seed=0):
    return lb.TensorizedLoader(pictures(), 8, shuffle=True, seed=seed)


def test_a_plain_loop_trains_the_same_model():
    def train(kind):
        torch.manual_seed(0)
        batches = kind(pictures(transform=PLAIN), 8, shuffle=True, generator=torch.Generator().manual_seed(1))
        model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 16 * 16, 40))
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for images, labels in (batch for _ in range(3) for batch in batches):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        return model.state_dict()

    torch.testing.assert_close(train(lb.TensorizedLoader), train(DataLoader))


@pytest.mark.parametrize("stop", [3, 5, 7])
def test_ignite_resumes_from_a_checkpoint(stop, tmp_path):
    whole, rest = [], []
    engine, first = Engine(lambda _, batch: whole.append(batch)), loader()
    checkpoint = Checkpoint({"engine": engine, "loader": first}, tmp_path)
    engine.add_event_handler(Events.ITERATION_COMPLETED(once=stop), checkpoint)
    engine.run(first, max_epochs=3)

    engine, second = Engine(lambda _, batch: rest.append(batch)), loader(seed=None)
    Checkpoint.load_objects({"engine": engine, "loader": second}, checkpoint.last_checkpoint)
    engine.run(second)
    assert_same(rest, whole[stop:])
    assert_same(whole, [batch for epoch in range(3) for batch in loader().replay(epoch)])


def test_a_new_loader_starts_at_ignites_epoch():
    seen = []
    engine = Engine(lambda _, batch: seen.append(batch))
    engine.load_state_dict({"epoch": 2, "max_epochs": 4, "epoch_length": 5})
    engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: engine.set_data(loader()))
    engine.run(loader())
    assert_same(seen, [*loader().replay(2), *loader().replay(3)])


def test_ignites_evaluator_may_read_the_training_loader():
    seen = []
    shared = loader()
    engine = Engine(lambda _, batch: seen.append(batch))
    evaluator = Engine(lambda *_: None)
    engine.add_event_handler(
        Events.EPOCH_COMPLETED | Events.ITERATION_COMPLETED(every=3), lambda: evaluator.run(shared)
    )
    engine.run(shared, max_epochs=3)
    assert_same(seen, [batch for epoch in range(3) for batch in loader().replay(epoch)])


@pytest.mark.filterwarnings("ignore")
def test_lightning_predicts_each_batch():
    assert_same(
        trainer().predict(Recorder(), lb.TensorizedLoader(pictures(transform=PLAIN), 8)),
        DataLoader(pictures(transform=PLAIN), 8),
        1e-6,
    )


def test_two_ranks_are_sharded_as_with_dataloader(tmp_path, run_on_two_ranks):
    run_on_two_ranks(Path(__file__).parent / "two_ranks.py", tmp_path)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)]
    for seen in ranks:
        assert seen["lightning ours"] == seen["lightning patched"] == seen["lightning stock"]
        assert seen["dtype ours"] == seen["dtype patched"] == "torch.bfloat16"
        assert sum(label >= 20 for label in seen["weighted"]) / 5000 == pytest.approx(0.7, abs=0.025)
        assert seen["resumed 2"] == seen["distributed"][2:] and seen["resumed 3"] == seen["distributed"][3:]
        assert seen["sharded resumes"] == {"at-step=4": True, "at-step=6": True, "after-epoch=0": True}
        assert seen["distributed"][:3] != seen["distributed"][3:]
    for name in ("validated", "predicted"):
        assert sorted(label for seen in ranks for batch in seen[name] for label in batch) == list(range(5))
    assert ranks[0]["weighted"] != ranks[1]["weighted"]
    for name in ("lightning ours", "distributed"):
        assert sorted(label for seen in ranks for batch in seen[name][:3] for label in batch) == list(range(24))
