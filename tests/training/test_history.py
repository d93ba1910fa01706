import pytest
from ignite.engine import Engine, Events

import loaderbench as lb
from loaderbench.training.history import History
from tests.diagnosis.fake_clock import FakeClock


def test_an_epochs_time_leaves_out_start_up_and_evaluation():
    clock = FakeClock()

    def batches():
        clock.spend(50)
        for batch in range(6):
            yield batch
            clock.spend(0.5)

    def step(engine, batch):
        clock.spend(1)
        engine.state.metrics = {"loss": batch, "accuracy": 0.25}

    trainer = Engine(step)
    history = History(trainer, lb.TimeProfiler(clock).attach(trainer))

    @trainer.on(Events.EPOCH_COMPLETED)
    def evaluate():
        clock.spend(20)
        history.add(val_accuracy=0.5)

    trainer.run(batches(), max_epochs=2, epoch_length=3)
    training = history.training(30)
    assert [(epoch.seconds, epoch.loss, epoch.val_accuracy) for epoch in training.epochs] == [
        (4, 2, 0.5),
        (4.5, 5, 0.5),
    ]
    assert sum(training.profile.values()) == pytest.approx(clock.now)
