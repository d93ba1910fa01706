"""A suite's goals, applied to its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from loaderbench.reporting.equivalence import Equivalence
from loaderbench.reporting.estimate import Estimate, mean_of, too_noisy
from loaderbench.reporting.rows import CaseRows, Row, by_experiment
from loaderbench.results.manifest import COPY, PEERS, Floor

GoalVerdict = Literal["missed", "too noisy to tell", "too close to tell", "met"]
WORST_FIRST: tuple[GoalVerdict, ...] = ("missed", "too noisy to tell", "too close to tell", "met")
ACCURACY_VERDICTS: dict[str, GoalVerdict] = {"same": "met", "differs": "missed", "unsettled": "too close to tell"}
MEASURE_NAMES = {
    "alone": "speed alone",
    "first_epoch": "speed in the first epoch",
    "training": "training speed",
    "whole_run": "speed over the whole run",
    "first_batch_seconds": "time to first batch",
    "cold_start_seconds": "time of a cold start",
    "warm_start_seconds": "time of a warm start",
    "preparation_seconds": "preparation time",
    "file_bytes": "file size",
    "peak_memory_bytes": "peak memory",
    "cache_memory_bytes": "memory for the cache",
}
RIVAL_NAMES = {PEERS: "the best peer", "uncached": "its speed with the cache off", "budget": "its budget"}


@dataclass(frozen=True)
class Outcome:
    name: str  # of the row, or of the mean
    verdict: GoalVerdict
    text: str  # the figure, with enough digits to show on which side of the bound it lies
    detail: str  # the same with its interval, or with why it is too noisy; no full stop
    slack: float  # how far the figure itself is on the right side of the bound, as a share of it
    estimate: Estimate | None = None  # None for accuracy
    of_ceiling: float | None = None

    @property
    def met(self) -> bool:
        return self.verdict == "met"

    @property
    def short(self) -> bool:
        """Whether the figure is on the wrong side of the bound, clearly or not."""
        return self.slack < 0 and not self.met

    @property
    def ratio(self) -> float | None:
        return self.estimate.value if self.estimate else None


def apply_floor(floor: Floor, comparisons: Sequence[CaseRows]) -> list[Outcome]:
    """One outcome for each selected row that has both figures, or for each experiment's mean. The worst is first."""
    outcomes = []
    for experiment, items in by_experiment(comparisons).items():
        found = list(_row_outcomes(floor, items, comparisons))
        if floor.geometric_mean and found:
            name = f"{experiment}, the mean of {len(found)} cases, {floor.loader}"
            found = [_outcome(floor, name, mean_of([each.estimate for each in found if each.estimate]))]
        outcomes += found
    return sorted(outcomes, key=lambda outcome: (WORST_FIRST.index(outcome.verdict), outcome.slack))


def _verdict(found: Estimate, at_least: float | None, at_most: float | None = None) -> GoalVerdict:
    least, most = at_least or 0, at_most or float("inf")
    if found.noise:
        return "too noisy to tell"
    if least <= found.low and found.high <= most:
        return "met"
    return "missed" if found.below(least) or found.above(most) else "too close to tell"


def _outcome(floor: Floor, name: str, found: Estimate, of_ceiling: Estimate | None = None) -> Outcome:
    bound = floor.at_least or floor.at_most or 1
    verdict = _verdict(found, floor.at_least, floor.at_most)
    slack = (found.value / bound - 1) * (1 if floor.at_least else -1)
    if floor.or_ceiling and of_ceiling:
        verdict = max(verdict, _verdict(of_ceiling, floor.or_ceiling), key=WORST_FIRST.index)
        slack = max(slack, of_ceiling.value / floor.or_ceiling - 1)
    text = f"{_beside(found.value, bound)}x"
    detail = f"{text} ({_beside(found.low, bound)} to {_beside(found.high, bound)})" if found.error else text
    if verdict == "too noisy to tell":
        detail = too_noisy(found.noise or (of_ceiling.noise if of_ceiling else "")).rstrip(".")
    return Outcome(name, verdict, text, detail, slack, found, of_ceiling.value if of_ceiling else None)


def _beside(value: float, bound: float) -> str:
    """Rounded as in the tables, but never to the bound or across it."""
    for decimals in range(2 if value < 10 else 1 if value < 100 else 0, 9):
        if (round(value, decimals) - bound) * (value - bound) > 0 or abs(value / bound - 1) < 1e-9:
            break
    return f"{value:,.{decimals}f}"


def _accuracy_outcome(name: str, found: Equivalence) -> Outcome:
    slack = 1 - abs(found.gap) / found.margin
    return Outcome(name, ACCURACY_VERDICTS[found.verdict], f"{100 * found.gap:+.2f} points", found.sentence, slack)


def _row_outcomes(floor: Floor, chosen: Sequence[CaseRows], everything: Sequence[CaseRows]) -> Iterator[Outcome]:
    for comparison in chosen:
        row = comparison.rows.get(floor.loader)
        alike = (item for item in everything if item.case == floor.versus_case and item.machine == comparison.machine)
        other = next(alike, None) if floor.versus_case else None
        if row is None or (floor.versus_case and other is None) or not _selects(floor, row):
            continue
        if floor.measure == "accuracy":
            if equivalence := comparison.equivalence(floor.loader, floor.versus):
                yield _accuracy_outcome(row.name, equivalence)
        elif found := comparison.estimate(floor.loader, floor.versus, floor.measure, other):
            yield _outcome(floor, row.name, found, comparison.estimate(floor.loader, COPY))


def describe_floor(floor: Floor) -> str:
    scope = [pattern for pattern in (floor.experiments, floor.cases, floor.tag) if pattern not in ("*", None)]
    scope += [f"except {floor.except_cases}"] if floor.except_cases else []
    where = f" ({', '.join(map(str, scope))})" if scope else ""
    if floor.measure == "accuracy":
        return f"{floor.loader}{where}: the same accuracy as {floor.versus}"
    bound = f"at least {floor.at_least:g}x" if floor.at_least else f"at most {floor.at_most:g}x"
    rival = RIVAL_NAMES.get(floor.versus, floor.versus) + (f" on {floor.versus_case}" if floor.versus_case else "")
    rival += ", as a geometric mean" if floor.geometric_mean else ""
    ceiling = f", or {floor.or_ceiling:.0%} of the copy ceiling" if floor.or_ceiling else ""
    return f"{floor.loader}{where}: {MEASURE_NAMES[floor.measure]} {bound} {rival}{ceiling}"


def _selects(floor: Floor, row: Row) -> bool:
    if floor.except_cases and fnmatchcase(row.case, floor.except_cases):
        return False
    tagged = floor.tag is None or floor.tag in row.tags
    return tagged and fnmatchcase(row.experiment, floor.experiments) and fnmatchcase(row.case, floor.cases)
