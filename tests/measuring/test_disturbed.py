"""The measurements on a simulated machine where another program comes and goes."""

import math

import pytest

from loaderbench.contenders.contender import Contender, Job
from loaderbench.measuring.alone import Effort, measure_alone
from loaderbench.measuring.paired import measure_beside_replay
from loaderbench.measuring.swap import measure_swap
from tests.system.busy_machine import BusyMachine

SECONDS = {1: 0.003, 2: 0.002}  # a batch of ten, by workers
BATCH = ([0] * 10, None)


class TwoIsBetter(Contender):
    def __init__(self, monkeypatch, bursts):
        super().__init__(Job(range(10_000), 10))
        self.machine = BusyMachine(monkeypatch, bursts)
        for module in ("alone", "paired", "swap"):
            monkeypatch.setattr(f"loaderbench.measuring.{module}.finished_clock", lambda: self.machine)
        monkeypatch.setattr("loaderbench.measuring.paired.replayed", lambda loader, job: [BATCH])

    def worker_counts(self):
        return [1, 2]

    def loader(self, workers):
        machine = self.machine

        class Loader:
            def __iter__(self):
                for _ in range(1000):
                    machine.spend(SECONDS[workers])
                    yield BATCH

        return Loader()


MEASURES = [measure_alone, lambda contender, workers, effort: measure_swap(contender, workers, effort, "swap")]


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("start", [0.1, 0.3, 1, 1.5, 4, 7])
def test_a_burst_changes_neither_the_workers_nor_the_speed(monkeypatch, measure, start):
    case = measure(TwoIsBetter(monkeypatch, [(start, start + 3)]), None, Effort(memory=0))
    assert (case.workers, case.disturbance, case.start_disturbance) == (2, "", "")
    assert [case.images / seconds for seconds in case.epoch_seconds] == pytest.approx([5000] * 3, rel=0.15)


@pytest.mark.parametrize("measure", MEASURES)
def test_load_that_stays_is_in_the_record(monkeypatch, measure):
    case = measure(TwoIsBetter(monkeypatch, [(0, math.inf)]), None, Effort(memory=0))
    assert case.disturbance == "other programs used 50% of the cores"


def test_disturbed_pairs_are_replaced(monkeypatch):
    contender = TwoIsBetter(monkeypatch, [(1.1, 1.6), (3.3, 5)])
    beside = measure_beside_replay(contender, lambda batch: contender.machine.spend(0.002), 2, 4)
    assert beside.disturbance == "" and beside.ratios == pytest.approx([0.5] * 8, rel=0.1)


@pytest.mark.parametrize(("until", "reason"), [(2, ""), (math.inf, "the loader ran at 2.50x replay")])
def test_a_loader_that_beats_replay_is_measured_again(monkeypatch, until, reason):
    contender = TwoIsBetter(monkeypatch, [])
    machine, cached = contender.machine, ([1] * 10, None)
    monkeypatch.setattr("loaderbench.measuring.paired.replayed", lambda loader, job: [cached])

    def step(batch):
        machine.spend(0.01 if batch is cached and machine.now < until else 0.002)

    beside = measure_beside_replay(contender, step, 2, 2)
    assert beside.disturbance.partition(",")[0] == reason
    assert reason or beside.ratios == pytest.approx([0.5] * len(beside.ratios))
    assert machine.now < 20
