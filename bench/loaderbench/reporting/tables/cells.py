"""Figures as text, with no more digits than a measurement can bear."""

import math
from collections.abc import Sequence

from loaderbench.markdown import EMPTY
from loaderbench.reporting.estimate import TOO_NOISY, Estimate
from loaderbench.reporting.rows import Row
from loaderbench.reporting.statistics import Accuracy
from loaderbench.results.manifest import OURS

FUSED, UNFUSED = "fused", "unfused"
NOISY = "too noisy"
WIDE = 0.2  # beyond this, an interval is too lopsided for a ±
# These say of every case whether it was fused, so there a case without the tag was not.
TAGGING_NOTEBOOKS = ("compare_loaders", "loader_speed", "imagenet_224", "siamese")
UNTAGGED_MEASURES = ("gil_seconds", "cold_start_seconds")  # but for the cases that have one of these

SPEED_LEGEND = (
    "Speeds are {unit} a second, with a 95% interval: the geometric mean, over undisturbed rounds, of each round's "
    "median epoch. A ratio has its 95% interval in brackets. It pairs the rounds in which both loaders were "
    "undisturbed, so it is the quotient of the two speeds unless one lost a round. With few rounds, an interval rests "
    "mostly on how much processes are known to differ."
)


def speed(row: Row, measure: str) -> str:
    found = row.estimate(measure)
    if found is None:
        return EMPTY if row.status == "ok" else row.status
    marks = [NOISY] * bool(found.noise) + ["incomplete"] * bool(row.failures)
    text = digits(found.value)
    if found.error and not found.noise and half_width(found) > WIDE:
        marks.insert(0, f"{found.low / found.value - 1:+.0%}, {found.high / found.value - 1:+.0%}")
    elif found.error and not found.noise:
        text += f" ±{half_width(found):.0%}"
    return f"{text} ({', '.join(marks)})" if marks else text


def half_width(found: Estimate) -> float:
    """Of the interval, as a share of the value."""
    return (found.high - found.low) / 2 / found.value


def ratio(value: float | None) -> str:
    return EMPTY if value is None else f"{_factor(value)}x"


def estimate(found: Estimate | None) -> str:
    """A ratio with its interval. One that cannot be trusted shows no figure."""
    if found is None:
        return EMPTY
    if found.noise:
        return TOO_NOISY
    return ratio(found.value) + (f" ({_factor(found.low)} to {_factor(found.high)})" if found.error else "")


def _factor(value: float) -> str:
    return f"{value:.2f}" if 0.01 <= value < 10 else digits(value)


def share(value: float | None) -> str:
    return EMPTY if value is None else f"{value:.0%}" if value >= 0.095 else f"{value:.1%}"


def seconds(value: float | None) -> str:
    if value is None:
        return EMPTY
    if 0 < value < 0.1:
        return f"{value:.3g} s" if value >= 0.001 else "under 1 ms"
    return "not reached" if math.isinf(value) else f"{value:.2f} s" if value < 10 else f"{value:,.1f} s"


def duration(row: Row, measure: str) -> str:
    found = row.estimate(measure)
    return marked(seconds(found.value), found.noise) if found and found.value else EMPTY


def marked(text: str, noise: str) -> str:
    return f"{text} ({NOISY})" if noise and text != EMPTY else text


def megabytes(value: float | None) -> str:
    return f"{digits(value / 1e6)} MB" if value else EMPTY


def accuracy(value: Accuracy | None) -> str:
    return EMPTY if value is None else own_figure(value.mean, True, value.interval)


def own_figure(value: float, percent: bool, interval: float | None = None) -> str:
    """A notebook's own figure, whose scale is not known."""
    if percent:
        return f"{value:.1%}" + ("" if interval is None else f" ±{100 * interval:.1f}")
    return digits(value) + ("" if interval is None else f" ±{digits(float(f'{interval:.2g}'))}")


def workers(row: Row, measure: str) -> str:
    return " or ".join(map(str, row.workers(measure))) or EMPTY


def is_unfused(row: Row) -> bool:
    if row.loader != OURS or not row.cases or FUSED in row.tags:
        return False
    says_nothing = any(row.figure(measure) is not None for measure in UNTAGGED_MEASURES)
    return UNFUSED in row.tags or (row.record.notebook in TAGGING_NOTEBOOKS and not says_nothing)


def path(row: Row | None) -> str:
    tags = [*[UNFUSED] * is_unfused(row), *row.tags] if row else []
    return ", ".join(dict.fromkeys(tags)) or EMPTY


def digits(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def counted(number: float, noun: str) -> str:
    """The number, and the noun in the singular or the plural."""
    text = f"{number:,}" if isinstance(number, int) else digits(number)
    return f"{text} {noun}" + "s" * (text != "1")


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
