"""Speed against a baseline: each ratio of the report over the baseline's, so that a slower day cancels out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from scipy.special import chdtri

from loaderbench.reporting.estimate import EXPECTED_FREEDOM, Estimate, Reading, paired, too_noisy, undisturbed
from loaderbench.reporting.readings import is_uneven
from loaderbench.reporting.rows import CaseRows
from loaderbench.reporting.rules.likeness import speed_differences
from loaderbench.reporting.rules.verdict import FALSE_ALARMS, Judgement, beyond_noise
from loaderbench.reporting.statistics import pooled_variance
from loaderbench.results.manifest import BOUNDS, COPY, REPLAY, STOCK, Measure

TOLERANCE = 0.1  # a smaller loss never fails
EXCLUDED = 0.2  # a pass shows that the loss is smaller
PASS_CONFIDENCE = 1.645  # standard errors, for 95% on one side
WATCHED_FREEDOM = 30  # where the machine was watched, a round that is far off is much rarer
WATCHED_ALARMS = 0.01  # and the expected noise is an upper bound, so real false alarms are fewer than these
MOST_FREEDOM = 12  # the rows of one process share its luck, so many rows say less about noise than their number
SURPRISE = 0.1  # a scatter that is less likely than this replaces the expected one
MEASURES: dict[Measure, str] = {"alone": "speed alone", "training": "speed in training"}


@dataclass(frozen=True)
class Side:
    """One folder's ratio for one row."""

    ratio: Estimate
    rounds: list[Reading]
    scatter: float  # within the loader's own rounds

    @property
    def logs(self) -> list[float]:
        return [reading.log for reading in self.rounds]


@dataclass(frozen=True)
class SpeedChange:
    subject: str
    measure: str
    reference: str
    now: Side
    before: Side


def judge_speed(pairs: Sequence[tuple[CaseRows, CaseRows]]) -> list[Judgement]:
    items = [item for now, before in pairs for measure in MEASURES for item in _changes(now, before, measure)]
    changes = [item for item in items if isinstance(item, SpeedChange)]
    typical = {
        measure: pooled_variance(
            _standardised(side) for t in changes if t.measure == measure for side in (t.now, t.before)
        )
        for measure in map(str, MEASURES)
    }
    judged = [
        _judge(item, *typical[item.measure], len(changes)) if isinstance(item, SpeedChange) else item for item in items
    ]
    return [replace(finding, rule="speed", against_baseline=True) for finding in judged]


def _changes(now: CaseRows, before: CaseRows, measure: Measure) -> Iterator[SpeedChange | Judgement]:
    both = (now, before)
    timed = [name for name in now.rows if all(name in s.rows and s.rows[name].readings(measure) for s in both)]
    for name in (name for name in timed if name not in BOUNDS):
        subject = f"{now.rows[name].name}, {MEASURES[measure]}"
        in_blocks = measure == "training" and all(side.replay_speed and side.rows[name].replay_ratios for side in both)
        reference = REPLAY if in_blocks else _reference(name, timed, measure)
        if reference is None:
            if len(timed) == 1:
                yield Judgement("inconclusive", subject, "not judged, since a ratio needs a second loader")
            continue
        involved = [name] if in_blocks else [name, reference]
        unlike = dict.fromkeys(text for n in involved for text in speed_differences(now.rows[n], before.rows[n]))
        found, expected = (_side(side, name, reference, measure, in_blocks) for side in both)
        if unlike:
            yield Judgement("inconclusive", subject, f"not judged, since {'; '.join(unlike)}")
        elif found.ratio.noise or expected.ratio.noise:
            cause = found.ratio.noise or f"in the baseline, {expected.ratio.noise}"
            yield Judgement("inconclusive", subject, too_noisy(cause))
        elif not (found.rounds and expected.rounds):
            yield Judgement(
                "inconclusive", subject, too_noisy(f"it has no undisturbed round in common with {reference}")
            )
        else:
            yield SpeedChange(subject, measure, reference, found, expected)


def _reference(name: str, timed: list[str], measure: str) -> str | None:
    bound = COPY if measure == "alone" else REPLAY
    # Stock is held against the bound only: against a rival, that rival's gain would look like its loss.
    choices = [bound] if name == STOCK else [STOCK, bound, next(other for other in timed if other not in BOUNDS)]
    return next((other for other in choices if other in timed and other != name), None)


def _side(comparison: CaseRows, name: str, reference: str, measure: Measure, in_blocks: bool) -> Side:
    ratio = comparison.estimate(name, reference, measure)
    assert ratio is not None  # both rows were timed
    own = comparison.rows[name].readings(measure)
    rounds = own if in_blocks else paired(own, comparison.rows[reference].readings(measure))
    scatter = median(reading.scatter for reading in (undisturbed(own) or own).values())
    return Side(ratio, list(undisturbed(rounds).values()), scatter)


def _standardised(side: Side) -> list[float]:
    """In units of the expected deviation, so that rows of unlike noise can be pooled."""
    deviation = math.sqrt(fmean(reading.variance for reading in side.rounds))
    return [log / deviation for log in side.logs]


def _surprises(excess: float, freedom: int) -> bool:
    return freedom > 0 and excess * freedom > chdtri(freedom, SURPRISE)


def _judge(tested: SpeedChange, typical: float, freedom: int, tests: int) -> Judgement:
    """The noise is the expected one, times the excess that this row or the suite's rows show between rounds."""
    now, before = tested.now, tested.before
    expected = sum(fmean(reading.variance for reading in side.rounds) / len(side.rounds) for side in (now, before))
    own = pooled_variance(map(_standardised, (now, before)))
    excess = max([1, *(seen for seen, count in (own, (typical, freedom)) if _surprises(seen, count))])
    error = math.sqrt(expected * excess)
    if is_uneven(now.scatter, before.scatter):  # what makes epochs uneven slows most of them, and does not average out
        error = math.hypot(error, now.scatter / math.sqrt(len(now.rounds)))
    seen_freedom = min(freedom, MOST_FREEDOM)
    alarms = FALSE_ALARMS
    if _surprises(excess, seen_freedom):
        certainty = seen_freedom + EXPECTED_FREEDOM / excess
    elif all(reading.watched for reading in (*now.rounds, *before.rounds)):
        certainty = WATCHED_FREEDOM
        alarms = WATCHED_ALARMS
    else:
        certainty = seen_freedom + EXPECTED_FREEDOM
    loss = math.log(before.ratio.value / now.ratio.value)
    allowed = -math.log(1 - TOLERANCE)
    visible = max(allowed, beyond_noise(error, certainty, tests, alarms))
    message = f"{now.ratio.value:.3g}x {tested.reference}, was {before.ratio.value:.3g}x ({math.exp(-loss) - 1:+.0%})"
    if loss > visible:
        return Judgement("fail", tested.subject, f"{message}, beyond the tolerance of {TOLERANCE:.0%} and the noise")
    if loss <= allowed and loss + PASS_CONFIDENCE * error <= -math.log(1 - EXCLUDED):
        return Judgement("pass", tested.subject, message)
    hidden = f"noise hides a loss of up to {1 - math.exp(-visible):.0%}. Run more seeds, or on a quieter machine"
    return Judgement("inconclusive", tested.subject, f"{message}, but {hidden}")
