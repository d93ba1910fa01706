import pytest
from ignite.engine import Engine, Events

import loaderbench as lb
from loaderbench.training.history import History
from tests.diagnosis.fake_clock import FakeClock
from tests.system.busy_machine import BusyMachine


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


@pytest.mark.parametrize(("burst", "reason"), [((2, 10), ""), ((0, 2), "other programs used 20% of the cores")])
def test_load_counts_during_the_epochs_and_not_during_evaluation(monkeypatch, burst, reason):
    machine = BusyMachine(monkeypatch, [burst])

    def step(engine, batch):
        machine.spend(1)
        engine.state.metrics = {"loss": 1, "accuracy": 0.25}

    trainer = Engine(step)
    history = History(trainer, lb.TimeProfiler(machine).attach(trainer))
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: (history.add(), machine.spend(20)))
    trainer.run([0, 1], max_epochs=2)
    assert history.training(2).epochs_disturbance == reason
