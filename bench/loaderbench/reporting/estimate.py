"""A figure or a ratio with its 95% interval. Every sentence, table, chart, goal and rule takes its numbers from here.

All sums are over logarithms, so the ratio of two figures is the figure of their ratios.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, median, variance

# A few rounds can agree by chance, and one shows no noise at all. So the variance that is seen between rounds is pooled
# with the one that is expected of them, which counts as this many degrees of freedom.
# Rounds that scatter more than that speak for themselves, and the expectation then counts for less.
EXPECTED_FREEDOM = 8
REFERENCE_LUCK = 0.03  # by which the fixed piece of work differs between two processes on a steady machine
TOO_NOISY = "too noisy to tell"
NOISE_FIX = "Run it again while nothing else runs on the machine."


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float = 0.0  # the standard error of its logarithm; 0 for what is counted and not timed
    freedom: float = math.inf
    noise: str = ""  # why it is too noisy to tell. The value and its interval then support no claim

    @property
    def low(self) -> float:
        return self.value / self._factor

    @property
    def high(self) -> float:
        return self.value * self._factor

    @property
    def _factor(self) -> float:
        return math.exp(self.error * _student_975(self.freedom))

    def above(self, bound: float) -> bool:
        """Whether the whole interval is, and it can be trusted."""
        return not self.noise and self.low > bound

    def below(self, bound: float) -> bool:
        return not self.noise and self.high < bound

    def over(self, other: "Estimate") -> "Estimate":
        """The ratio to an estimate from other processes."""
        error = math.hypot(self.error, other.error)
        spread = self.error**4 / self.freedom + other.error**4 / other.freedom
        freedom = error**4 / spread if spread else math.inf  # Welch and Satterthwaite
        return Estimate(self.value / other.value, error, freedom, self.noise or other.noise)


@dataclass(frozen=True)
class Reading:
    """What one process measured."""

    log: float
    variance: float  # expected between processes that measure the same thing
    disturbance: str = ""
    watched: bool = False  # a disturbance would have been noticed
    reference: float | None = None  # the seconds that a fixed piece of work took meanwhile
    scatter: float = 0.0  # the standard deviation of the logarithms within the process

    def over(self, other: "Reading") -> "Reading":
        """If the machine's speed changed between the two, the ratio is that much less certain."""
        variance = self.variance + other.variance + _drift([self], [other]) ** 2
        disturbance = self.disturbance or other.disturbance
        return Reading(self.log - other.log, variance, disturbance, self.watched and other.watched)


def _drift(first: Iterable[Reading], second: Iterable[Reading]) -> float:
    sides = [[math.log(each.reference) for each in side if each.reference] for side in (first, second)]
    return max(abs(fmean(sides[0]) - fmean(sides[1])) - REFERENCE_LUCK, 0) if all(sides) else 0.0


Readings = Mapping[int, Reading]  # by round


def reading_of(values: Sequence[float], luck: float, disturbance: str = "", reference: float | None = None) -> Reading:
    """The median. `luck` is the standard deviation that a process keeps however long it measures."""
    logs = [math.log(value) for value in values]
    middle = median(logs)
    scatter = 1.4826 * median(abs(each - middle) for each in logs)  # as the median does, this ignores a stray value
    variance = luck**2 + math.pi / 2 * scatter**2 / len(logs)
    return Reading(middle, variance, disturbance, bool(reference), reference, scatter)


def undisturbed(readings: Readings) -> dict[int, Reading]:
    return {seed: reading for seed, reading in readings.items() if not reading.disturbance}


def estimate_of(readings: Readings) -> Estimate:
    """The geometric mean of the undisturbed rounds. Without any, that of all, marked as too noisy."""
    used = list((undisturbed(readings) or readings).values())
    logs = [reading.log for reading in used]
    expected = fmean(reading.variance for reading in used)
    seen = variance(logs) if len(logs) > 1 else 0.0
    repeats = len(logs) - 1
    if seen > expected:
        noise, freedom = seen, max(repeats + EXPECTED_FREEDOM * expected / seen, 2)
    else:
        freedom = repeats + EXPECTED_FREEDOM
        noise = (repeats * seen + EXPECTED_FREEDOM * expected) / freedom
    error = math.sqrt(noise / len(logs))
    value = float(f"{math.exp(fmean(logs)):.12g}")  # without the last bits, which the logarithm changed
    return Estimate(value, error, freedom, used[0].disturbance)


def paired(above: Readings, below: Readings) -> dict[int, Reading]:
    """The ratio in each round that both have."""
    return {seed: reading.over(below[seed]) for seed, reading in above.items() if seed in below}


def ratio_of(above: Readings, below: Readings) -> Estimate:
    """Paired by round, so that a slow spell of the machine cancels. Without a sound pair, from any rounds."""
    if undisturbed(pairs := paired(above, below)):
        return estimate_of(pairs)
    ratio = estimate_of(above).over(estimate_of(below))
    drift = _drift(undisturbed(above).values(), undisturbed(below).values())
    return replace(ratio, error=math.hypot(ratio.error, drift))


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    """The geometric mean of several cases. They ran in the same processes, so their errors do not average out."""
    value = math.exp(fmean(math.log(each.value) for each in estimates))
    mean = Estimate(value, fmean(each.error for each in estimates), min(each.freedom for each in estimates))
    return replace(mean, noise=next((each.noise for each in estimates if each.noise), ""))


def _student_975(freedom: float) -> float:
    """A Cornish-Fisher series, within 1% from 2 degrees on. `loaderbench gpu` runs where SciPy is not installed."""
    z = NormalDist().inv_cdf(0.975)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def too_noisy(cause: str) -> str:
    """The sentence for an estimate's `noise`."""
    return f"{TOO_NOISY.capitalize()}: {cause.rstrip('.')}. {NOISE_FIX}"
