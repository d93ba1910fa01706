"""A notebook's training cell, interrupted and run again."""

from contextlib import suppress
from types import SimpleNamespace

import pytest
import torch
from ignite.engine import Engine, Events

import loaderbench as lb
from loaderbench.training.checkpoints import Checkpoints
from loaderbench.training.history import History
from loaderbench.training.restart import Restart

BATCHES, EPOCHS = [torch.full((4, 1), float(at)) for at in range(4)], 3


def learner(stop_at=None):
    torch.manual_seed(0)
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 5)

    def step(engine, batch):
        loss = (model(batch) - 1).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        engine.state.metrics = {"loss": loss.item(), "accuracy": 0.5}

    trainer = Engine(step)
    history = History(trainer, lb.TimeProfiler().attach(trainer))
    stops = [stop_at] if stop_at else []

    def interrupt():
        if stops:
            raise KeyboardInterrupt(stops.pop())

    if stop_at:
        trainer.add_event_handler(stop_at, interrupt)
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: history.add())
    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    return SimpleNamespace(trainer=trainer, history=history, parts=parts)


def training_cell(run, restart, checkpoints):
    done = restart.rewind(EPOCHS, checkpoints)
    if done < EPOCHS:
        run.trainer.load_state_dict({"epoch": done, "max_epochs": EPOCHS, "epoch_length": len(BATCHES)})
        run.trainer.run(BATCHES)


def losses(run):
    return [epoch.loss for epoch in run.history.training(16).epochs]


STOPS = [Events.ITERATION_COMPLETED(once=2), Events.ITERATION_COMPLETED(once=6), Events.EPOCH_COMPLETED(once=3)]


@pytest.mark.parametrize("keeps", [False, True], ids=["no checkpoints", "checkpoints"])
@pytest.mark.parametrize("stop_at", [*STOPS, None])
def test_the_cell_run_again_gives_the_unbroken_run(stop_at, keeps, tmp_path):
    unbroken = learner()
    unbroken.trainer.run(BATCHES, max_epochs=EPOCHS)
    run = learner(stop_at)
    restart = Restart(run.trainer, run.history, run.parts)
    checkpoints = Checkpoints(tmp_path, {}, run.parts) if keeps else None
    for _ in range(2):
        with suppress(KeyboardInterrupt):
            training_cell(run, restart, checkpoints)
    assert losses(run) == losses(unbroken)
    assert not keeps or checkpoints.finish() == checkpoints.finish()


@pytest.mark.parametrize("runs", [1, 2, 3])
@pytest.mark.parametrize("stop_at", STOPS)
def test_without_a_restart_an_interrupted_run_gives_no_record(stop_at, runs):
    run = learner(stop_at)
    for _ in range(runs):
        with suppress(KeyboardInterrupt):
            run.trainer.run(BATCHES, max_epochs=EPOCHS)
    with pytest.raises(RuntimeError, match=r"incomplete.*interrupted"):
        losses(run)


def test_training_twice_gives_no_record_and_stopping_early_does():
    run = learner()
    run.trainer.add_event_handler(Events.EPOCH_COMPLETED(once=2), lambda: run.trainer.terminate())
    run.trainer.run(BATCHES, max_epochs=EPOCHS)
    assert len(losses(run)) == 2
    run = learner()
    for _ in range(2):
        run.trainer.run(BATCHES, max_epochs=EPOCHS)
    with pytest.raises(RuntimeError, match="trained already"):
        losses(run)
