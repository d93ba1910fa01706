"""`DataLoader` over the cache that a careful user writes: every image decoded and resized once, and held in a list."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from loaderbench.contenders.contender import Batches, Contender, Job, Preparation
from loaderbench.contenders.fixed_steps import AfterFixedSteps
from loaderbench.contenders.stock import Stock
from loaderbench.system.disturbance import Watch
from loaderbench.system.machine import cores


class _Preloaded(AfterFixedSteps):
    """It is filled before the workers are forked, so they share one copy."""

    def fill(self) -> None:
        with ThreadPoolExecutor(cores()) as pool:
            self._samples = list(pool.map(super().stored, range(len(self))))

    def stored(self, index: int) -> tuple[Any, Any]:
        return self._samples[index]


class HandCache(Contender):
    keeps_pixels = True

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._dataset = _Preloaded(Stock(job).dataset())
        self._stock = Stock(replace(job, dataset=self._dataset))
        self.note("Keeps decoded pixels in memory, after any leading Resize and CenterCrop.")

    def _prepare(self) -> Preparation:
        watch = Watch()
        with watch.once():
            start = time.perf_counter()
            self._dataset.fill()
            seconds = time.perf_counter() - start
        return Preparation(seconds=seconds, disturbance=watch.disturbance)

    def worker_counts(self) -> list[int]:
        self.prepare()
        return self._stock.worker_counts()

    def loader(self, workers: int) -> Batches:
        self.prepare()
        return self._stock.loader(workers)
