"""What a signal's handler raises reaches the training loop. Python discards it if it is raised in a finaliser."""

import itertools
import random
import signal
import sys

import numpy as np
import pytest

import loaderbench as lb
from loaderbench.jit.buffers import Buffers
from tests.loading.sets import pictures

pytestmark = pytest.mark.linux


@pytest.mark.parametrize(
    "make",
    [
        lambda buffers: buffers.images((2, 3, 4, 4), "float16", False)[0],
        lambda buffers: buffers.array((5,), np.dtype(int)),
    ],
)
def test_dropping_a_batch_runs_no_python(make):
    buffers = Buffers()
    batches = [make(buffers) for _ in range(10)]
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    batches.clear()
    sys.setprofile(None)
    assert "call" not in events


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_no_signal_is_lost(error):
    raised = []

    def handler(number, frame):
        raised.append(number)
        raise error

    loader = lb.TensorizedLoader(pictures(), 16, sampler=itertools.cycle(range(40)), num_workers=0)
    chance = random.Random(0)
    previous = signal.signal(signal.SIGVTALRM, handler)  # SIGALRM is pytest-timeout's
    try:
        for _ in range(100):
            batches = iter(loader)
            next(batches)
            raised.clear()
            with pytest.raises(error):
                signal.setitimer(signal.ITIMER_VIRTUAL, chance.uniform(1e-4, 2e-3))
                while not raised:
                    next(batches)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
