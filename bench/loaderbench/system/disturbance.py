"""Noticing that something else had the machine during a timing, and taking the timing again."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from statistics import median
from typing import Any, Generic, TypeVar

from loaderbench.system.load import TICK, CpuTimes, cpu_times_reader
from loaderbench.system.machine import cores

Value = TypeVar("Value")
Gather = Callable[[Any], list[Any]]

VARIABLE = "LOADERBENCH_REPEAT_SECONDS"
REPEAT_SECONDS = 10.0  # a process may spend these on timings that it drops,
REPEAT_SHARE = 0.5  # and this share of the time of those that it keeps
MOST_LOAD = 0.05  # of the cores' time
MOST_DRIFT = 0.15
MOST_LAG = 0.08
STEADY_TRIES = 3
SHORTEST = 0.2  # seconds that the system's counters can judge
RECENT = 5.0  # seconds


@dataclass(frozen=True, order=True)
class Disturbance:
    """False if there was none. The worse of two is the greater."""

    share: float = 0.0
    reason: str = ""

    def __bool__(self) -> bool:
        return bool(self.reason)


def judge_load(spent: CpuTimes, usable_cores: int) -> Disturbance:
    """What was taken from this program in a stretch of time, beyond what the counters' rounding can explain."""
    if spent.wall <= 0:
        return Disturbance()
    capacity = usable_cores * spent.wall
    busy = max(spent.own + spent.others + spent.stolen, capacity)
    # Another job does little harm while there are idle cores for half as much work again as ours.
    crowded = spent.idle < max(1.5 * spent.wall, spent.own / 2)
    losses = {
        "other programs used {:.0%} of the cores": (spent.others if crowded else 0, busy),
        "the hypervisor took {:.0%} of the cores' time": (spent.stolen, busy),
        "other programs used {:.0%} of the CPU quota": (spent.neighbours if spent.throttled > 0 else 0, capacity),
    }
    rounding = 1.5 * TICK * math.sqrt((busy + max(spent.idle, 0)) / spent.wall)
    found = [
        Disturbance(lost / whole, reason.format(min(lost / whole, 1)))
        for reason, (lost, whole) in losses.items()
        if lost - rounding > MOST_LOAD * whole
    ]
    return max(found, default=Disturbance())


def judge_drift(before: float, after: float) -> Disturbance:
    change = max(before, after) / min(before, after) - 1
    return Disturbance(change, f"the machine's speed changed by {change:.0%}") if change > MOST_DRIFT else Disturbance()


def lag(seconds: Sequence[float]) -> float:
    """The share by which the median is slower than the second best. Zero for too few timings to tell."""
    return median(seconds) / sorted(seconds)[1] - 1 if len(seconds) >= 6 else 0.0


def time_reference() -> float:
    """The seconds of a fixed piece of work. Stored records hold them, so the work must never change.

    The best of several tries shows the core's own speed, whatever else wanted the core meanwhile.
    """
    best = math.inf
    for _ in range(12):
        start = time.perf_counter()
        names = {}
        for number in range(10_000):
            names[number & 255] = str(number)
        best = min(best, time.perf_counter() - start)
    return best


class Monitor:
    """What all of a process's watches share: the readings of the machine, and the seconds left for repeats."""

    def __init__(
        self,
        budget: float,
        read: Callable[[], CpuTimes] | None = None,
        reference: Callable[[], float] = time_reference,
        usable_cores: int | None = None,
    ) -> None:
        self.budget = budget
        self.cores = usable_cores or cores()
        self._read = read or cpu_times_reader()
        self._time_reference = reference
        self._recent: deque[CpuTimes] = deque(maxlen=64)
        self._reference: float | None = None
        self._reference_taken = -math.inf
        self._last_sound = -math.inf, 0.0  # when the last reference was had, and its seconds

    def read(self) -> CpuTimes:
        self._recent.append(self._read())
        return self._recent[-1]

    def reference(self) -> float | None:
        """As of the last reading. It is not taken anew for each of many short timings, which it would outlast.

        There is none while this program's workers are busy, since one on the same core's other thread would slow it.
        """
        start = self._recent[-1]
        if start.wall - self._reference_taken >= SHORTEST:
            seconds = self._time_reference()
            spent = self._read() - start
            self._reference = seconds if spent.own <= 1.5 * spent.wall else None
            self._reference_taken = start.wall
            if self._reference:
                self._last_sound = start.wall, seconds
        return self._reference

    def recent_reference(self) -> float | None:
        """For a loader whose workers never rest: the one from just before they started."""
        taken, seconds = self._last_sound
        return seconds if self._recent[-1].wall - taken <= RECENT else None

    def judge(self, start: CpuTimes, end: CpuTimes) -> Disturbance:
        """A stretch that is too short for the counters is also judged together with what came just before it."""
        earlier = [each for each in self._recent if SHORTEST <= end.wall - each.wall <= 5 * SHORTEST]
        starts = [start, *earlier[-1:]] if end.wall - start.wall < SHORTEST else [start]
        return max(judge_load(end - each, self.cores) for each in starts)


@cache
def process_monitor() -> Monitor | None:
    """None if the environment turns watching off."""
    text = os.environ.get(VARIABLE) or str(REPEAT_SECONDS)
    if text == "off":
        return None
    if not text.replace(".", "", 1).isdecimal():
        raise ValueError(f"{VARIABLE} is {text!r}. Give the seconds that a run may spend on repeats, or off.")
    return Monitor(float(text)) if float(text) else Monitor(-math.inf)


@dataclass(frozen=True)
class _Sample(Generic[Value]):
    value: Value
    disturbance: Disturbance = Disturbance()
    seconds: float = 0.0
    reference: float | None = None


class Watch:
    """Watches the timings behind one figure. `disturbance` then says why it cannot be trusted, or is empty.

    Args:
        gather: Gives every rank's value, so that all of them repeat the same timings. Each must make the same calls.
        paired: The timings are ratios of adjacent blocks, in which drift cancels.

    Example:
        ```python
        watch = Watch()
        seconds = watch.repeat(time_one_epoch)
        case = Case(images=50_000, epoch_seconds=[seconds], **watch.fields())
        ```
    """

    def __init__(self, gather: Gather = lambda value: [value], paired: bool = False) -> None:
        self._gather = gather
        self._paired = paired
        self._monitor = process_monitor()
        self._worst = Disturbance()
        self._references: list[float] = []
        self._unrepeated = CpuTimes()
        self._started = CpuTimes()

    @property
    def disturbance(self) -> str:
        unrepeated = judge_load(self._unrepeated, self._monitor.cores) if self._monitor else Disturbance()
        return max(self._worst, unrepeated).reason

    @property
    def reference_seconds(self) -> float | None:
        """Of the fixed work, beside the timings that were kept. It shows drift between one process and another."""
        return median(self._references) if self._references else None

    def fields(self) -> dict[str, Any]:
        """For a `Case`."""
        return {"disturbance": self.disturbance, "reference_seconds": self.reference_seconds}

    def repeat(self, measure: Callable[[], Value]) -> Value:
        """The result of an undisturbed call or, when the budget runs out, of the least disturbed."""
        tries = [self._take(measure)]
        while self._drops(tries[-1]):
            tries.append(self._take(measure))
        return self._keep([min(tries, key=lambda sample: sample.disturbance)])[0]

    def series(self, measure: Callable[[], Value], enough: Callable[[Sequence[Value]], bool]) -> list[Value]:
        """The results of call after call, without the disturbed ones, until there are enough.

        When the budget runs out, half as many will do. With fewer, the disturbed ones stay in.
        """
        return self._keep(self._series(measure, enough))

    def steady_series(
        self,
        measure: Callable[[], Value],
        enough: Callable[[Sequence[Value]], bool],
        seconds: Callable[[Sequence[Value]], Sequence[float]],
    ) -> list[Value]:
        """A `series` of like timings, taken again if most of their `seconds` lag behind the best ones.

        A neighbour on the host can take the caches for a second or two, and no counter shows that. But some loaders
        scatter by themselves, so the steadiest of a few series is kept, and is not called disturbed.
        """
        tries: list[tuple[bool, float, list[_Sample[Value]]]] = []
        while True:
            samples = self._series(measure, enough)
            found = max(self._gather(lag(seconds([sample.value for sample in samples]))))
            tries.append((any(sample.disturbance for sample in samples), found, samples))
            spent = sum(sample.seconds for sample in samples)
            if found <= MOST_LAG or len(tries) == STEADY_TRIES or not self._charge(spent):
                return self._keep(min(tries, key=lambda each: each[:2])[2])

    def fastest_series(
        self,
        measure: Callable[[], Value],
        enough: Callable[[Sequence[Value]], bool],
        seconds: Callable[[Sequence[Value]], Sequence[float]],
        length: int,
    ) -> list[Value]:
        """Of call after call until there are enough, the `length` in a row whose `seconds` have the least median.

        A neighbour on the host only ever adds time, and a spell that lasts a whole series looks steady. So drift is no
        disturbance here, and the fixed work counts with its fast tries too. Calls beside other load are a last resort.
        """
        samples: list[_Sample[Value]] = []
        while len(samples) < length or not all(self._gather(enough([sample.value for sample in samples]))):
            samples.append(self._take(measure, judges_drift=False))
        references = sorted(sample.reference for sample in samples if sample.reference)
        reference = references[len(references) // 10] if references else None

        def rank(series: list[_Sample[Value]]) -> tuple[Disturbance, float]:
            return max(sample.disturbance for sample in series), median(seconds([sample.value for sample in series]))

        fastest = min((samples[start : start + length] for start in range(len(samples) - length + 1)), key=rank)
        return self._keep([replace(sample, reference=reference) for sample in fastest])

    def _series(self, measure: Callable[[], Value], enough: Callable[[Sequence[Value]], bool]) -> list[_Sample[Value]]:
        samples: list[_Sample[Value]] = []
        while not (samples and all(self._gather(enough([sample.value for sample in samples])))):
            if not self._drops(sample := self._take(measure)):
                samples.append(sample)
        calm = [sample for sample in samples if not sample.disturbance]
        return calm if 2 * len(calm) >= len(samples) else samples

    def may_repeat(self, seconds: float) -> bool:
        """Whether the budget lets the caller drop so many seconds of timings that were kept. If so, it is charged."""
        return self._charge((1 + REPEAT_SHARE) * seconds)

    @contextmanager
    def once(self) -> Iterator[None]:
        """For what cannot be repeated. All such stretches are judged as one, and on this rank alone."""
        self.start()
        yield
        self.stop()

    def start(self) -> None:
        if self._monitor:
            self._started = self._monitor.read()
            self._references += filter(None, [self._monitor.reference()])

    def stop(self) -> None:
        if self._monitor:
            self._unrepeated += self._monitor.read() - self._started
            self._references += filter(None, [self._monitor.reference()])

    def _take(self, measure: Callable[[], Value], judges_drift: bool = True) -> _Sample[Value]:
        monitor = self._monitor
        if monitor is None:
            return _Sample(measure())
        start = monitor.read()
        before = None if self._paired else monitor.reference()
        recent = None if self._paired else monitor.recent_reference()
        value = measure()
        end = monitor.read()
        found = monitor.judge(start, end)
        after = None if self._paired else monitor.reference()
        if judges_drift and before and after and not found:
            found = judge_drift(before, after)
        return _Sample(value, max(self._gather(found)), end.wall - start.wall, after or recent)

    def _drops(self, sample: _Sample[Any]) -> bool:
        return bool(sample.disturbance) and self._charge(sample.seconds)

    def _charge(self, seconds: float) -> bool:
        if self._monitor is None or not all(self._gather(self._monitor.budget > 0)):
            return False
        self._monitor.budget -= seconds
        return True

    def _keep(self, samples: list[_Sample[Value]]) -> list[Value]:
        self._worst = max(self._worst, *(sample.disturbance for sample in samples))
        self._references += [sample.reference for sample in samples if sample.reference]
        if self._monitor:
            self._monitor.budget += REPEAT_SHARE * sum(sample.seconds for sample in samples)
        return [sample.value for sample in samples]
