"""A notebook's own metrics, against the bounds that it claims and against a baseline."""

import math
from collections.abc import Sequence
from functools import partial

from loaderbench.reporting.estimate import too_noisy
from loaderbench.reporting.rows import CaseRows, every_row
from loaderbench.reporting.rules.likeness import data_differences, parameter_differences
from loaderbench.reporting.rules.verdict import Judgement, Rule, beyond_noise
from loaderbench.reporting.series import Series, metric_series
from loaderbench.reporting.statistics import pooled_variance
from loaderbench.reporting.tables.cells import own_figure
from loaderbench.results.record import Metric


def judge_metrics(comparisons: Sequence[CaseRows], baseline: Sequence[CaseRows]) -> list[Judgement]:
    found, earlier = ({_subject(item): item for item in metric_series(side)} for side in (comparisons, baseline))
    ran = {(row.experiment, row.loader) for row in every_row(comparisons) if row.records}
    missing = [
        Judgement("fail", subject, "this metric is missing; the baseline has it")
        for subject, item in earlier.items()
        if subject not in found and (item.row.experiment, item.row.loader) in ran
    ]
    bounded = [item for item in found.values() if claim_of(item.definition)]
    pairs = [
        (now, earlier[key])
        for key, now in found.items()
        if key in earlier and now.definition.tolerance is not None and not data_differences(now.row, earlier[key].row)
    ]
    tests = sum(1 if now.definition.better else 2 for now, _ in pairs)
    return [*missing, *map(against_bounds, bounded), *(_against_baseline(*pair, tests) for pair in pairs)]


def _subject(series: Series[Metric]) -> str:
    return f"{series.row.experiment}, {series.row.loader}, {series.name}"


def claim_of(metric: Metric) -> str:
    """Empty for a metric without bounds."""
    bounds = {"at least": metric.at_least, "at most": metric.at_most}
    return " and ".join(f"{k} {own_figure(bound, metric.percent)}" for k, bound in bounds.items() if bound is not None)


def against_bounds(series: Series[Metric]) -> Judgement:
    metric, mean = series.definition, series.sample.mean
    if series.noise:
        return Judgement("inconclusive", _subject(series), too_noisy(series.noise), _rule(metric))
    holds = (metric.at_least is None or mean >= metric.at_least) and (metric.at_most is None or mean <= metric.at_most)
    message = f"{own_figure(mean, metric.percent)}; the notebook claims {claim_of(metric)}"
    return Judgement("pass" if holds else "fail", _subject(series), message, _rule(metric))


def _rule(metric: Metric) -> Rule:
    """A metric that says which way is better measures the model, and so stands in for accuracy."""
    return "accuracy" if metric.better else "metric"


def _against_baseline(now: Series[Metric], before: Series[Metric], tests: int) -> Judgement:
    metric, subject, found, expected = now.definition, _subject(now), now.sample, before.sample
    finding = partial(Judgement, rule=_rule(metric), against_baseline=True)
    if noise := now.noise or before.noise:
        return finding("inconclusive", subject, too_noisy(noise))
    changes = "; ".join(parameter_differences(now.row, before.row))
    message = f"{own_figure(found.mean, metric.percent)}, against {own_figure(expected.mean, metric.percent)}"
    message += f" in the baseline ({changes})" if changes else " in the baseline"
    change = found.mean - expected.mean
    loss = {"higher": -change, "lower": change, None: abs(change)}[metric.better]
    allowed = (metric.tolerance or 0) * (abs(expected.mean) if metric.relative else 1)
    if loss <= allowed or math.isclose(loss, allowed):
        return finding("pass", subject, message)
    beyond = f"{message}: beyond the tolerance of {own_figure(allowed, metric.percent)}"
    variance, freedom = pooled_variance([found.values, expected.values])
    if not freedom:  # nothing is known of this metric's noise, so its tolerance must allow for it
        return finding("fail", subject, beyond)
    error = math.sqrt(variance * (1 / len(found.values) + 1 / len(expected.values)))
    if loss > beyond_noise(error, freedom, tests):
        return finding("fail", subject, f"{beyond} and the noise")
    return finding("unproven", subject, f"{beyond}, but within the noise between seeds. Run more seeds")
