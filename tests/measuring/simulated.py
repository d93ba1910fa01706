"""A prefetching loader on a fake clock, whose true speed is known."""

from tests.diagnosis.fake_clock import FakeClock


class SimulatedLoader:
    """Each worker takes `seconds` a batch, in parallel with the caller, and works up to `ahead` batches in advance."""

    def __init__(self, clock: FakeClock, seconds, workers=1, ahead=2, start_up=0.0, length=10_000, batch_size=10):
        self.clock, self.seconds, self.workers, self.ahead = clock, seconds, workers, ahead
        self.start_up, self.length, self.batch = start_up, length, ([0] * batch_size, None)

    def __len__(self):
        return self.length

    def __iter__(self):
        free = [self.clock.now + self.start_up] * self.workers
        asked = [self.clock.now] * (self.workers * self.ahead)
        for number in range(self.length):
            worker = number % self.workers
            free[worker] = max(free[worker], asked[number]) + self.seconds
            self.clock.now = max(self.clock.now, free[worker])
            asked.append(self.clock.now)
            yield self.batch
