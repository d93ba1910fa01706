"""Two simulated cores, of which another program takes one during its bursts."""

import math
from functools import partial

from loaderbench.system.disturbance import Monitor
from loaderbench.system.load import CpuTimes
from tests.diagnosis.fake_clock import FakeClock


class BusyMachine(FakeClock):
    """A clock on which work takes twice as long in a burst. Every new `Watch` watches this machine."""

    def __init__(self, monkeypatch, bursts=(), slower_from=math.inf, budget=10):
        super().__init__()
        self.bursts = bursts
        self.others = 0.0
        monitor = Monitor(budget, self.read, lambda: 0.0013 if self.now > slower_from else 0.001, usable_cores=2)
        monkeypatch.setattr("loaderbench.system.disturbance.process_monitor", lambda: monitor)

    def read(self):
        return CpuTimes(self.now, own=2 * self.now - self.others, others=self.others)

    def spend(self, seconds):
        while seconds > 1e-12:
            busy = any(start <= self.now < end for start, end in self.bursts)
            change = min((edge for burst in self.bursts for edge in burst if edge > self.now), default=math.inf)
            until = min(self.now + seconds * (1 + busy), change)
            seconds -= (until - self.now) / (1 + busy)
            self.others += busy * (until - self.now)
            self.now = until

    def timed(self, work):
        return partial(self._time, work)

    def _time(self, work):
        start = self.now
        self.spend(work)
        return self.now - start
