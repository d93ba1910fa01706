import math
import random
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from ignite.engine import Events
from ignite.handlers import TensorboardLogger
from torch.nn.functional import cross_entropy
from torch.optim.lr_scheduler import ExponentialLR, ReduceLROnPlateau

from loaderbench.training.trainer import Stage, Trainer
from tests.training.lines import Lines, Scripted, X, Y, new_model, new_trainer

VERSION_1 = Path(__file__).with_name("trainer-version-1")


def scripted(scores, **options):
    """A trainer that watches the scores, and its weights after each epoch."""
    trainer = new_trainer(metrics={"score": Scripted(scores)}, monitor="val_score", **{"mode": "max"} | options)
    weights = []
    trainer.engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: weights.append(trainer.model.weight.clone()))
    return trainer, weights


@pytest.mark.parametrize("schedule_by", ["epoch", "iteration"])
def test_two_optimisers_and_a_scheduler_match_a_plain_loop(schedule_by):
    def parts():
        model = new_model()
        optimizers = [torch.optim.Adam([model.weight], 0.1), torch.optim.SGD([model.bias], 0.5)]
        return model, optimizers, ExponentialLR(optimizers[0], 0.5)

    expected, optimizers, scheduler = parts()
    for _ in range(3):
        for part in (slice(4), slice(4, 6)):
            expected.zero_grad()
            cross_entropy(expected(X[part]), Y[part]).backward()
            torch.nn.utils.clip_grad_norm_(expected.parameters(), 0.2)
            for optimizer in optimizers:
                optimizer.step()
            if schedule_by == "iteration" or part.stop == 6:
                scheduler.step()

    model, optimizers, scheduler = parts()
    options = dict(schedulers=scheduler, schedule_by=schedule_by, clip_norm=0.2, monitor="val_loss", progress=None)
    trainer = Trainer(model, Lines(), optimizers, stages=[Stage(3)], **options).fit()
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=0)
    assert trainer.best.score == pytest.approx(cross_entropy(expected(X), Y).item())


@pytest.mark.parametrize(("mode", "sign"), [("max", 1), ("min", -1)])
def test_it_stops_early_and_restores_the_best(mode, sign):
    trainer, weights = scripted([sign * score for score in (math.nan, 1, 3, 2, 3, math.nan, 9)], mode=mode, patience=3)
    trainer.fit()
    assert (len(trainer.log), trainer.best.epoch, trainer.best.score) == (6, 3, 3 * sign)
    assert trainer.model.weight.equal(weights[2]) and not weights[2].equal(weights[-1])


def test_the_best_score_and_patience_carry_across_stages():
    seen = []
    stages = [Stage(epochs, after=lambda trainer: seen.append(trainer.model.weight.clone())) for epochs in (3, 9, 9)]
    trainer, weights = scripted([5, 1, 1, 4, 4, 6, 1, 1, 1], stages=stages, patience=3)
    assert [epoch["stage"] for epoch in trainer.fit().log] == [0, 0, 0, 1, 2, 2, 2, 2, 2]
    assert torch.stack(seen).equal(torch.stack([weights[0], weights[0], weights[5]]))


def test_hooks_run_in_order_and_may_change_the_length_of_an_epoch():
    calls = []

    def before(sizes):
        return lambda trainer: (calls.append("["), setattr(trainer.task, "sizes", sizes))

    stages = [Stage(2, before(sizes), lambda _: calls.append("]")) for sizes in ([1] * 6, [6])]
    trainer = new_trainer(stages=stages)
    trainer.engine.add_event_handler(Events.EPOCH_STARTED, lambda: calls.append("("))
    trainer.engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: calls.append("."))
    trainer.evaluator.add_event_handler(Events.COMPLETED, lambda: calls.append("v"))
    trainer.engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: calls.append(")"))
    trainer.fit()
    assert "".join(calls) == "[(......v)(......v)][(.v)(.v)]"


def test_validation_is_spaced_and_ends_each_stage():
    log = new_trainer(stages=[Stage(5), Stage(1)], validate_every=2).fit().log
    assert ["val_loss" in epoch for epoch in log] == [False, True, False, True, True, True]


def test_a_plateau_scheduler_gets_the_monitored_metric():
    model = new_model()
    optimizer = torch.optim.SGD(model.parameters(), 1.0)
    options = dict(metrics={"score": Scripted([1, 2, 2, 3])}, monitor="val_score", mode="max", stages=[Stage(4)])
    with pytest.raises(ValueError, match="mode='max'"):
        Trainer(model, Lines(), optimizer, schedulers=ReduceLROnPlateau(optimizer), **options)
    Trainer(model, Lines(), optimizer, schedulers=ReduceLROnPlateau(optimizer, "max", 0.5, 0), **options).fit()
    assert optimizer.param_groups[0]["lr"] == 0.5


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_follows_float32(precision):
    types = set()
    plain, mixed = (new_trainer(stages=[Stage(5)], monitor="loss", precision=each) for each in ("float32", precision))
    mixed.model.register_forward_hook(lambda _, __, output: types.add(output.dtype))
    assert mixed.fit().log[-1]["loss"] < 0.6 * plain.fit().log[0]["loss"]
    assert types == {getattr(torch, precision)}
    assert mixed.parts["updates"].scaler.is_enabled() == (precision == "float16")


def test_tensorboard_gets_metrics_and_rates(tmp_path):
    protocol = pytest.importorskip("tensorboardX.proto.event_pb2")
    with TensorboardLogger(str(tmp_path)) as logger:
        log = new_trainer(stages=[Stage(1), Stage(1)], loggers=[logger]).fit().log
    stored, found = next(tmp_path.iterdir()).read_bytes(), {}
    while stored:
        (size,) = struct.unpack_from("<Q", stored)
        event, stored = protocol.Event.FromString(stored[12 : 12 + size]), stored[16 + size :]
        found |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
    assert found["training/val_loss", 2] == pytest.approx(log[1]["val_loss"])
    assert found["optimizer_0/lr/group_0", 1] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("progress", "rank", "shown"), [("epoch", 0, "/3]"), ("iteration", 0, "/2]"), ("epoch", 1, "")]
)
def test_progress_is_shown_on_rank_0(progress, rank, shown, capsys, monkeypatch):
    monkeypatch.setattr("ignite.distributed.get_rank", lambda: rank)
    new_trainer(stages=[Stage(3)], progress=progress).fit()
    written = capsys.readouterr().err
    assert shown in written and bool(written) == bool(shown)


def test_hooks_draw_from_the_seed_and_leave_the_callers_generators_alone():
    def draws():
        return torch.rand(()).item(), np.random.rand(), random.random()

    def run(seed):
        trainer, drawn = new_trainer(stages=[Stage(2)], seed=seed), []
        trainer.engine.add_event_handler(Events.EPOCH_STARTED, lambda: drawn.extend(draws()))
        states = torch.get_rng_state(), random.getstate()
        trainer.fit()
        assert torch.get_rng_state().equal(states[0]) and random.getstate() == states[1]
        return drawn

    assert run(0) == run(0) and len({*run(0), *run(1)}) == 12


def test_a_terminated_run_has_its_best_weights_and_can_go_on(tmp_path):
    trainer, weights = scripted([2, 1], patience=3)
    trainer.engine.add_event_handler(Events.EPOCH_COMPLETED(once=2), trainer.engine.terminate)
    assert trainer.fit(tmp_path).model.weight.equal(weights[0]) and trainer.checkpoint is None
    with pytest.raises(RuntimeError, match="Make a new one"):
        trainer.fit()
    again, later = scripted([0, 0], patience=3)
    assert (len(again.fit(tmp_path).log), len(later)) == (4, 2) and again.checkpoint.name == "final.pt"


def test_version_1_goes_on(tmp_path):
    """The fixture was left by this run when it was stopped after its third epoch."""
    (folder,) = VERSION_1.iterdir()
    (tmp_path / folder.name).mkdir()
    (tmp_path / folder.name / "latest.pt").write_bytes((folder / "latest.pt").read_bytes())
    whole, resumed = (new_trainer(stages=[Stage(2), Stage(3)], monitor="val_loss") for _ in range(2))
    epochs = []
    resumed.engine.add_event_handler(Events.EPOCH_STARTED, lambda engine: epochs.append(engine.state.epoch))
    torch.testing.assert_close(resumed.fit(tmp_path).model.state_dict(), whole.fit().model.state_dict())
    assert epochs == [4, 5] and len(resumed.log) == 5
    with pytest.raises(ValueError, match="version 2"):
        whole.load_state_dict({**whole.state_dict(), "version": 2})


def test_a_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(FloatingPointError, match="nan in epoch 1"):
        new_trainer(loss=lambda outputs, labels: outputs.sum() * math.nan).fit()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"monitor": "test_accuracy"}, "Choose from loss, accuracy, val_loss, val_accuracy"),
        ({"monitor": "val_f1", "metrics": {"f1": Scripted([])}}, "mode is None"),
        ({"patience": 0}, "patience is 0"),
        ({"stages": []}, "stages is 0"),
        ({"clip_norm": 0}, "clip_norm is 0"),
        ({"progress": "batch"}, "progress is 'batch'"),
        ({"schedule_by": "step"}, "schedule_by is 'step'"),
        ({"schedulers": ExponentialLR(torch.optim.SGD(new_model().parameters()), 0.5)}, "not among optimizers"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        new_trainer(**options)
