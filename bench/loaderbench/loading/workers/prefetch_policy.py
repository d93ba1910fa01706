"""How long a loader's batches take, and how long its caller stays away. This decides which threads make them."""

from time import perf_counter
from typing import Any

from loaderbench.loading.fetcher import Fetcher
from loaderbench.sampling.batch_indices import BatchIndices

_SLOW_SECONDS = 250e-6  # below this, handing a batch between threads costs what the threads gain
_SLOW_IN_A_ROW = _AWAY_IN_A_ROW = 3
_LITTLE = 1 / 8  # of a slow batch's time: a caller that stays away longer gains more from batches made ahead
_EAGER_SECONDS = 500e-6  # more spent on batches than away from them, before a spin pool is worth starting
_FORETOLD = 1 / 8  # of that time in one epoch counts for the next, so that short epochs never add up to it


class PrefetchPolicy:
    """It lasts between epochs."""

    slow = False  # batches have lately been slow to prepare
    eager = False  # the caller has lately done little but wait
    busy = False  # the caller has lately had work of its own
    _slow_in_a_row = _away_in_a_row = 0
    _waited = 0.0

    def begin(self) -> None:
        self._waited *= _FORETOLD
        self.eager = self._waited > _EAGER_SECONDS
        self.busy = False
        self._away_in_a_row = 0

    def prepare(self, fetcher: Fetcher, job: BatchIndices) -> Any:
        started = perf_counter()
        prepared = fetcher.prepare(job)
        self.count(perf_counter() - started)
        return prepared

    def count(self, seconds: float) -> None:
        """Count the seconds that preparing a batch took."""
        if seconds > _SLOW_SECONDS:
            self._slow_in_a_row = min(self._slow_in_a_row + 1, 2 * _SLOW_IN_A_ROW)
        else:
            self._slow_in_a_row //= 2
        self.slow = self._slow_in_a_row >= _SLOW_IN_A_ROW

    def hear(self, waited: float, away: float) -> None:
        """Count the seconds for which the caller waited for a batch, and then stayed away."""
        if away > (waited * _LITTLE if self.slow else _SLOW_SECONDS):
            self._away_in_a_row += 1
        else:
            self._away_in_a_row = 0
        self.busy = self._away_in_a_row >= _AWAY_IN_A_ROW
        total = self._waited + (waited if waited < _SLOW_SECONDS else _SLOW_SECONDS) - away
        self._waited = 0.0 if total < 0 or self.busy else total
        self.eager = self._waited > _EAGER_SECONDS and not self._away_in_a_row
