"""Validation accuracy against a baseline, and against the stock loader of the same experiment."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from loaderbench.results.manifest import BOUNDS, STOCK
from loaderbench.results.rows import Comparison, Row
from loaderbench.results.rules.likeness import data_differences, parameter_differences
from loaderbench.results.rules.verdict import Finding, beyond_noise
from loaderbench.results.statistics import Accuracy, pooled_variance

TOLERANCE = 0.02
ASSUMED_NOISE = 0.05  # of the error rate: the deviation between seeds, where one seed cannot show it


@dataclass(frozen=True)
class Trial:
    subject: str
    found: Accuracy
    expected: Accuracy
    source: str
    error: float
    freedom: float
    both_ways: bool = False


def judge_accuracy(comparisons: Sequence[Comparison], baseline: Mapping[tuple[str, str], Comparison]) -> list[Finding]:
    items = [item for now in comparisons for item in _trials(now, baseline.get((now.experiment, now.case)))]
    tests = sum(1 + item.both_ways for item in items if isinstance(item, Trial))
    return [_judge(item, tests) if isinstance(item, Trial) else item for item in items]


def _trials(now: Comparison, before: Comparison | None) -> Iterator[Trial | Finding]:
    found, earlier = _accuracies(now), _accuracies(before) if before else {}
    # Each folder has its own noise, since a baseline may have been trained with other parameters.
    own_noise = pooled_variance(value.values for value in found.values())
    joint_noise = pooled_variance(value.values for value in (*found.values(), *earlier.values()))
    for loader, accuracy in found.items():
        row = now.rows[loader]
        subject = f"{row.name}, validation accuracy"
        if STOCK in found and loader != STOCK:
            error = _error(row, accuracy, found[STOCK], *own_noise)
            yield Trial(subject, accuracy, found[STOCK], "with stock", *error, both_ways=True)
        if before is None or loader not in earlier:
            continue
        if data_differences(row, before.rows[loader]):
            yield Finding("inconclusive", subject, "not judged against the baseline, since the data differs")
            continue
        changes = "; ".join(parameter_differences(row, before.rows[loader]))
        source = f"in the baseline ({changes})" if changes else "in the baseline"
        yield Trial(subject, accuracy, earlier[loader], source, *_error(row, accuracy, earlier[loader], *joint_noise))


def _accuracies(comparison: Comparison) -> dict[str, Accuracy]:
    return {name: value for name, row in comparison.rows.items() if name not in BOUNDS and (value := row.accuracy())}


def _error(row: Row, found: Accuracy, expected: Accuracy, variance: float, freedom: int) -> tuple[float, float]:
    """The standard error of the difference, and its degrees of freedom."""
    if not freedom:
        images = next(iter(row.trainings.values())).val_images or math.inf
        variance = expected.mean * (1 - expected.mean) / images + (ASSUMED_NOISE * (1 - expected.mean)) ** 2
    return math.sqrt(variance * (1 / len(found.values) + 1 / len(expected.values))), freedom or math.inf


def _judge(trial: Trial, tests: int) -> Finding:
    change = round(trial.found.mean - trial.expected.mean, 9)
    loss = abs(change) if trial.both_ways else -change
    message = f"{trial.found.mean:.1%}, against {trial.expected.mean:.1%} {trial.source}"
    if loss <= TOLERANCE:
        return Finding("pass", trial.subject, message)
    beyond = f"{message}: beyond the tolerance of {100 * TOLERANCE:g} points"
    if loss > beyond_noise(trial.error, trial.freedom, tests):
        return Finding("fail", trial.subject, f"{beyond} and the noise")
    return Finding("inconclusive", trial.subject, f"{beyond}, but within the noise between seeds. Run more seeds")
