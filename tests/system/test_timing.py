import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loaderbench.system.disturbance import Watch
from loaderbench.system.timing import endless, time_epochs, time_fastest_epochs, time_windows
from tests.diagnosis.fake_clock import FakeClock
from tests.measuring.simulated import SimulatedLoader


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.floats(0.001, 2), st.integers(1, 8), st.integers(1, 6), st.floats(0, 10))
def test_windows_give_the_true_speed_whatever_the_prefetch_and_start_up(seconds, workers, ahead, start_up):
    clock = FakeClock()
    batches = endless(SimulatedLoader(clock, seconds, workers, ahead, start_up))
    timing = time_windows(batches, workers, workers, 0.03, 3, clock)
    assert [timing.images / window for window in timing.seconds] == pytest.approx(
        [10 * workers / seconds] * len(timing.seconds)
    )


@pytest.mark.parametrize(("seconds", "windows"), [(0.001, 3), (1, 1)])
def test_a_slow_loader_gets_fewer_windows(seconds, windows):
    clock = FakeClock()
    assert len(time_windows(endless(SimulatedLoader(clock, seconds)), 1, 1, 0.03, 3, clock).seconds) == windows


def test_whole_epochs_include_their_start_and_short_ones_are_repeated():
    clock = FakeClock()
    loader = SimulatedLoader(clock, 0.125, start_up=0.5, length=4)
    assert time_epochs(loader, 2, 0, clock).seconds == (1, 1)
    timing = time_epochs(loader, 2, 5, clock)
    assert (timing.images, len(timing.seconds)) == (40, 5)


@pytest.mark.parametrize(("count", "seconds", "kept", "spent"), [(3, 12, 5, 12), (3, 1, 5, 5), (7, 1, 7, 7)])
def test_the_fastest_epochs_are_five_or_more_of_as_many_as_fill_the_time(count, seconds, kept, spent):
    clock = FakeClock()
    loader = SimulatedLoader(clock, 0.125, start_up=0.5, length=4)
    assert time_fastest_epochs(loader, count, seconds, clock, Watch()).seconds == (1,) * kept
    assert clock() == spent


def test_an_empty_loader_is_an_error_not_a_hang():
    with pytest.raises(ValueError, match="batch_size"):
        next(endless([]))
