"""Figures as text, with no more digits than a measurement can bear."""

import math

from loaderbench.markdown import EMPTY
from loaderbench.reporting.rows import Row
from loaderbench.reporting.statistics import NOISY_SPREAD, Accuracy

SPEED_LEGEND = (
    "Speeds are {unit} a second: the median over the timed epochs ± half the interquartile range. "
    f"(!) marks a noisy figure, whose interquartile range is over {NOISY_SPREAD:.0%} of its median."
)


def speed(row: Row, measure: str) -> str:
    measured = row.speed(measure)
    if measured is None:
        return EMPTY if row.status == "ok" else row.status
    spread = "" if measured.spread is None else f" ±{measured.spread / 2:.0%}"
    marks = (" (!)" if measured.noisy else "") + (" (incomplete)" if row.failures else "")
    return f"{digits(measured.median)}{spread}{marks}"


def ratio(value: float | None) -> str:
    return EMPTY if value is None else f"{value:.2f}x" if value < 10 else f"{digits(value)}x"


def share(value: float | None) -> str:
    return EMPTY if value is None else f"{value:.0%}" if value >= 0.095 else f"{value:.1%}"


def seconds(value: float | None) -> str:
    if value is None:
        return EMPTY
    if 0 < value < 0.1:
        return f"{value:.3f} s" if value >= 0.001 else "under 1 ms"
    return "not reached" if math.isinf(value) else f"{value:.2f} s" if value < 10 else f"{value:,.1f} s"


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
    return ", ".join(map(str, row.workers(measure))) or EMPTY


def costs(row: Row) -> dict[str, str]:
    """What stands beside steady throughput, by column name."""
    return {
        "Workers alone": workers(row, "alone"),
        "Workers in training": workers(row, "training"),
        "First batch": seconds(row.figure("first_batch_seconds")),
        "Preparation": seconds(row.figure("preparation_seconds") or None),
        "File": megabytes(row.figure("file_bytes")),
        "Peak memory": megabytes(row.figure("peak_memory_bytes")),
        "Data": megabytes(row.figure("data_bytes")),
        "Memory beyond data": megabytes(row.figure("extra_memory_bytes")),
    }


def digits(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"
