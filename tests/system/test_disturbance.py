import math
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loaderbench.system.disturbance import VARIABLE, Disturbance, Watch, judge_load, process_monitor
from loaderbench.system.load import CpuTimes
from tests.system.busy_machine import BusyMachine


@pytest.mark.parametrize(
    ("spent", "cores", "reason"),
    [
        (CpuTimes(1, own=1.95, others=0.05), 2, ""),
        (CpuTimes(1, own=1.2, others=0.8), 2, "other programs used 40% of the cores"),
        (CpuTimes(1, own=1.5, others=0.2, idle=0.3), 2, "other programs used 10% of the cores"),
        (CpuTimes(1, own=1.7, stolen=0.3), 2, "the hypervisor took 15% of the cores' time"),
        (CpuTimes(0.02, own=0.02, others=0.02), 2, ""),  # two ticks of rounding
        (CpuTimes(1, own=16, others=20, idle=28), 64, ""),
        (CpuTimes(1, own=48, others=16), 64, "other programs used 25% of the cores"),
        (CpuTimes(1, own=2, others=40, idle=22), 2, ""),  # a container on a large host
        (CpuTimes(1, own=2, idle=62, throttled=0.4), 2, ""),  # its own workers use up its quota
        (
            CpuTimes(1, own=1, others=1, idle=62, throttled=0.4, neighbours=1),
            2,
            "other programs used 50% of the CPU quota",
        ),
        (CpuTimes(1, own=0.5, others=1, idle=62.5, neighbours=1), 2, ""),
        (CpuTimes(1), 2, ""),  # no counters
    ],
)
def test_what_counts_as_disturbed(spent, cores, reason):
    assert judge_load(spent, cores).reason == reason


def test_an_idle_machine_repeats_nothing(monkeypatch):
    machine = BusyMachine(monkeypatch)
    watch = Watch()
    assert watch.repeat(machine.timed(1)) == 1
    assert watch.series(machine.timed(1), lambda taken: len(taken) == 3) == [1, 1, 1]
    assert (machine.now, watch.fields()) == (4, {"disturbance": "", "reference_seconds": 0.001})


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.floats(0, 30), st.floats(0.1, 20)), max_size=4), st.floats(0.25, 2), st.integers(1, 9))
def test_a_figure_is_right_or_marked_and_the_time_is_bounded(bursts, work, wanted):
    with pytest.MonkeyPatch.context() as patch:
        machine = BusyMachine(patch, [(start, start + length) for start, length in bursts])
        watch = Watch()
        seconds = watch.series(machine.timed(work), lambda taken: len(taken) == wanted)
    assert 2 * len(seconds) >= wanted
    assert watch.disturbance or max(seconds) < 1.15 * work
    assert machine.now <= 10 + (wanted + 1) * 2 * work + 0.01


def test_a_machine_that_stays_busy_gives_the_least_disturbed_try_and_says_why(monkeypatch):
    machine = BusyMachine(monkeypatch, [(0, 2.5), (3, math.inf)])
    watch = Watch()
    assert watch.repeat(machine.timed(1)) == pytest.approx(1.5, abs=0.01)
    assert watch.disturbance == "other programs used 33% of the cores"
    assert machine.now < 14


def test_the_budget_is_shared_by_the_process_and_grows_with_the_timings_that_are_kept(monkeypatch):
    machine = BusyMachine(monkeypatch, [(0, math.inf)])
    for _ in range(100):
        Watch().repeat(machine.timed(0.5))
    assert machine.now == pytest.approx(10 + 1.5 * 100, abs=1.5)


def test_timings_shorter_than_a_tick_are_judged_with_those_before_them(monkeypatch):
    machine = BusyMachine(monkeypatch, [(0, 2)])
    seconds = Watch().series(machine.timed(0.005), lambda taken: len(taken) == 100)
    assert sum(each > 0.006 for each in seconds) <= 20


def test_a_timing_during_which_the_machine_slowed_is_repeated(monkeypatch):
    machine = BusyMachine(monkeypatch, slower_from=0.5)
    watch = Watch()
    watch.repeat(machine.timed(1))
    assert (machine.now, watch.fields()) == (2, {"disturbance": "", "reference_seconds": 0.0013})


def test_without_a_budget_drift_is_reported_but_not_for_pairs(monkeypatch):
    for paired, reason in ((False, "the machine's speed changed by 30%"), (True, "")):
        machine = BusyMachine(monkeypatch, slower_from=0.5, budget=-math.inf)
        watch = Watch(paired=paired)
        watch.repeat(machine.timed(1))
        assert watch.disturbance == reason


@pytest.mark.parametrize(("burst", "disturbed"), [((0, 0.5), False), ((3, 8), True)])
def test_stretches_that_cannot_be_repeated_are_judged_as_one(monkeypatch, burst, disturbed):
    machine = BusyMachine(monkeypatch, [burst])
    watch = Watch()
    for _ in range(10):
        with watch.once():
            machine.spend(1)
    assert bool(watch.disturbance) == disturbed


@pytest.mark.parametrize(
    ("lags", "kept", "tries"), [([0.02], 0.02, 1), ([0.2, 0.01], 0.01, 2), ([0.2, 0.1, 0.3], 0.1, 3)]
)
def test_a_series_with_a_slow_spell_is_taken_again_and_the_steadiest_is_kept(monkeypatch, lags, kept, tries):
    machine = BusyMachine(monkeypatch)
    works = iter([0.25 * (1 + each * (number > 1)) for each in lags for number in range(8)])
    watch = Watch()
    seconds = watch.steady_series(lambda: machine.timed(next(works))(), lambda taken: len(taken) == 8, list)
    assert (max(seconds), watch.disturbance) == (pytest.approx(0.25 * (1 + kept)), "")
    assert machine.now == pytest.approx(2 * tries + 1.5 * sum(lags))


def fastest_three(machine, works):
    watch, left = Watch(), iter(works)
    kept = watch.fastest_series(lambda: machine.timed(next(left))(), lambda taken: len(taken) == len(works), list, 3)
    return pytest.approx(kept), watch


def test_the_fastest_timings_in_a_row_are_kept_and_not_a_stray_one_or_a_steady_slow_spell(monkeypatch):
    kept, watch = fastest_three(BusyMachine(monkeypatch), [2, 2, 2, 0.5, 2, 2, 1, 1.1, 1, 1.2, 2])
    assert (kept, watch.disturbance) == ([1, 1.1, 1], "")


def test_the_fastest_timings_are_undisturbed_or_say_so(monkeypatch):
    works = [0.25] * 4 + [1] * 3
    kept, watch = fastest_three(BusyMachine(monkeypatch, [(0, 2)]), works)
    assert (kept, watch.disturbance) == ([1, 1, 1], "")
    _, watch = fastest_three(BusyMachine(monkeypatch, [(0, 99)]), works)
    assert "other programs" in watch.disturbance


@pytest.mark.parametrize(("slower_from", "reference"), [(2.5, 0.001), (-1, 0.0013)])
def test_the_fastest_timings_stand_beside_the_machine_at_its_best(monkeypatch, slower_from, reference):
    kept, watch = fastest_three(BusyMachine(monkeypatch, slower_from=slower_from), [1, 1, 0.9, 0.9, 0.9, 1, 1])
    assert (kept, watch.fields()) == ([1, 0.9, 0.9], {"disturbance": "", "reference_seconds": reference})


def test_a_rank_repeats_what_disturbed_another(monkeypatch):
    machine = BusyMachine(monkeypatch)
    theirs = iter([Disturbance(0.5, "busy"), True, Disturbance(0.5, "busy"), False])  # their budget ends first
    watch = Watch(lambda mine: [mine, next(theirs)])
    watch.repeat(machine.timed(1))
    assert (machine.now, watch.disturbance) == (2, "busy")


@pytest.fixture
def variable(monkeypatch):
    process_monitor.cache_clear()
    yield lambda text: monkeypatch.setenv(VARIABLE, text)
    process_monitor.cache_clear()


def test_the_variable_turns_watching_off(variable):
    variable("off")
    watch = Watch()
    assert watch.series(count().__next__, lambda taken: len(taken) == 2) == [0, 1]
    assert watch.fields() == {"disturbance": "", "reference_seconds": None}


@pytest.mark.parametrize("text", ["-1", "nan", "soon"])
def test_a_bad_budget_is_refused(variable, text):
    variable(text)
    with pytest.raises(ValueError, match=f"{VARIABLE} is '{text}'"):
        Watch()
