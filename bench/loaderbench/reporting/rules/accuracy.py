"""Validation accuracy against a baseline, and against the stock loader of the same experiment."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from loaderbench.reporting.equivalence import Equivalence
from loaderbench.reporting.rows import CaseRows, Row
from loaderbench.reporting.rules.likeness import data_differences, parameter_differences
from loaderbench.reporting.rules.verdict import Judgement, beyond_noise
from loaderbench.reporting.statistics import Accuracy, pooled_variance
from loaderbench.results.manifest import STOCK

TOLERANCE = 0.02
WIDEST_NOISE = 0.05  # loaders draw other random numbers, so up to this gap between two may be put down to noise
ASSUMED_NOISE = 0.05  # of the error rate: the deviation between seeds, where one seed cannot show it


@dataclass(frozen=True)
class AccuracyChange:
    subject: str
    found: Accuracy
    expected: Accuracy
    source: str
    error: float
    freedom: float


def judge_accuracy(comparisons: Sequence[CaseRows], baseline: Mapping[tuple[str, str], CaseRows]) -> list[Judgement]:
    items = [item for now in comparisons for item in _changes(now, baseline)]
    tests = sum(isinstance(item, AccuracyChange) for item in items)
    return [_against_baseline(item, tests) if isinstance(item, AccuracyChange) else item for item in items]


def _changes(now: CaseRows, baseline: Mapping[tuple[str, str], CaseRows]) -> Iterator[AccuracyChange | Judgement]:
    before = baseline.get((now.experiment, now.case))
    found = now.accuracies
    earlier = before.accuracies if before else {}
    noise = pooled_variance(value.values for value in (*found.values(), *earlier.values()))
    has_peers = STOCK in found and len(found) > 1
    for loader, accuracy in found.items():
        row = now.rows[loader]
        subject = f"{row.name}, validation accuracy"
        if accuracy.mean <= _chance(row):
            message = f"{accuracy.mean:.1%} is no better than guessing. Check the labels, or train for longer"
            yield Judgement("unproven", subject, message, "accuracy")
        if equivalence := now.equivalence(loader, STOCK):
            yield _against_stock(subject, equivalence)
        if before and loader in earlier:
            if not data_differences(row, before.rows[loader]):  # which fails by itself
                changes = "; ".join(parameter_differences(row, before.rows[loader]))
                source = f"in the baseline ({changes})" if changes else "in the baseline"
                expected = _at_seeds_of(row, before.rows[loader]) or earlier[loader]
                yield AccuracyChange(subject, accuracy, expected, source, *_error(row, accuracy, expected, *noise))
        elif not has_peers:
            message = "not judged, since no baseline has it and there is no pair of stock and another loader"
            yield Judgement("unproven" if baseline else "skipped", subject, message, "accuracy")


def _against_stock(subject: str, found: Equivalence) -> Judgement:
    """What the seeds do not settle blocks only if the gap looks large. A goal demands more."""
    finding = partial(Judgement, subject=subject, rule="accuracy")
    message = f"against stock, {found.sentence}"
    if found.verdict != "unsettled":
        return finding("pass" if found.verdict == "same" else "fail", message=message)
    gap = abs(found.gap)
    if gap <= max(TOLERANCE, found.margin):
        return finding("inconclusive", message=message, plausible=True)
    suspect = gap > WIDEST_NOISE or (found.interval is not None and gap - found.interval > found.margin)
    return finding("unproven" if suspect else "inconclusive", message=f"{message}. Run more seeds")


def _at_seeds_of(row: Row, earlier: Row) -> Accuracy | None:
    """A baseline's further seeds began from other weights, so they are left out where it has all of the row's."""
    values, seeds = earlier.accuracies(), row.accuracies()
    return Accuracy(tuple(values[seed] for seed in seeds)) if seeds.keys() <= values.keys() else None


def _chance(row: Row) -> float:
    classes = next(iter(row.trainings.values())).classes
    return 1 / classes if classes else 0.0


def _error(row: Row, found: Accuracy, expected: Accuracy, variance: float, freedom: int) -> tuple[float, float]:
    """The standard error of the difference, and its degrees of freedom."""
    if not freedom:
        images = next(iter(row.trainings.values())).val_images or math.inf
        variance = expected.mean * (1 - expected.mean) / images + (ASSUMED_NOISE * (1 - expected.mean)) ** 2
    return math.sqrt(variance * (1 / len(found.values) + 1 / len(expected.values))), freedom or math.inf


def _against_baseline(tested: AccuracyChange, tests: int) -> Judgement:
    loss = round(tested.expected.mean - tested.found.mean, 9)
    message = f"{tested.found.mean:.1%}, against {tested.expected.mean:.1%} {tested.source}"
    finding = partial(Judgement, subject=tested.subject, rule="accuracy", against_baseline=True)
    if loss <= TOLERANCE:
        return finding("pass", message=message)
    beyond = f"{message}: beyond the tolerance of {100 * TOLERANCE:g} points"
    if loss > beyond_noise(tested.error, tested.freedom, tests):
        return finding("fail", message=f"{beyond} and the noise")
    return finding("unproven", message=f"{beyond}, but within the noise between seeds. Run more seeds")
