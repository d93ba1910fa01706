import pytest

from loaderbench.contenders.contender import Contender, Job
from loaderbench.measuring.alone import Effort, measure_alone
from loaderbench.measuring.paired import measure_beside_replay
from tests.diagnosis.fake_clock import FakeClock
from tests.measuring.simulated import SimulatedLoader


class BestAtTwo(Contender):
    """Two workers give 20,000 images a second; the first loader waits 3 s for a compiler."""

    def __init__(self):
        super().__init__(Job(range(10_000), 10))
        self.clock, self.compiling = FakeClock(), 3

    def worker_counts(self):
        return [1, 2, 4]

    def loader(self, workers):
        self.clock.spend(self.compiling)
        self.compiling = 0
        return SimulatedLoader(self.clock, {1: 0.001, 2: 0.001, 4: 0.004}[workers], workers, length=1000)


@pytest.fixture
def contender(monkeypatch):
    made = BestAtTwo()
    for module in ("alone", "paired"):
        monkeypatch.setattr(f"loaderbench.measuring.{module}.finished_clock", lambda: made.clock)
    return made


def test_the_sweep_finds_the_best_count_and_whole_epochs_follow(contender):
    case = measure_alone(contender)
    assert (case.workers, case.sweep) == (2, {1: 10_000, 2: 20_000, 4: 10_000})
    assert (case.images, set(case.epoch_seconds)) == (10_000, {0.5})
    assert case.first_batch_seconds == 3.001
    assert case.peak_memory_bytes > 2**20


def test_fixed_workers_are_not_swept_and_a_part_of_an_epoch_is_declared(contender):
    case = measure_alone(contender, 4, Effort(longest_epoch=0.5, memory=0))
    assert (case.workers, case.sweep, case.notes) == (4, {}, ("Timed on part of an epoch.",))
    assert case.images / case.epoch_seconds[0] == pytest.approx(10_000)


def test_negative_workers_are_refused(contender):
    with pytest.raises(ValueError, match="workers is -1"):
        measure_alone(contender, -1)


def test_training_gets_the_count_that_comes_nearest_to_replay(contender, monkeypatch):
    monkeypatch.setattr("loaderbench.measuring.paired.replayed", lambda loader, job: [next(iter(loader))])
    beside = measure_beside_replay(contender, lambda batch: contender.clock.spend(0.0004), None, 2)
    assert beside.workers == 2
    assert beside.sweep == pytest.approx({1: 0.4, 2: 0.8, 4: 0.4}, rel=0.02)
    assert beside.ratios == pytest.approx([0.8] * len(beside.ratios), rel=0.02)
