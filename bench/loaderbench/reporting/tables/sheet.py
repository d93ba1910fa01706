"""Every row's figures as CSV, unformatted."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from statistics import quantiles
from typing import Any

from loaderbench.markdown import EMPTY, one_line
from loaderbench.reporting.readings import case_rates, epoch_rates
from loaderbench.reporting.rows import CaseRows, Row
from loaderbench.reporting.series import Series, curve_series, metric_series
from loaderbench.reporting.tables import cells
from loaderbench.reporting.tables.starts import STARTS
from loaderbench.results.manifest import BOUNDS, COPY, FFCV, PEERS, REPLAY, STOCK, Measure
from loaderbench.results.record import Curve

RIVALS: dict[Measure, tuple[str, ...]] = {"alone": (STOCK, FFCV, PEERS, COPY), "training": (STOCK, REPLAY)}
COSTS = (
    "first_batch_seconds",
    "preparation_seconds",
    "file_bytes",
    "peak_memory_bytes",
    "mapped_bytes",
    "data_bytes",
    "extra_memory_bytes",
    "cache_memory_bytes",
    "cache_budget_bytes",
    "gil_seconds",
)
HARDWARE = ("cpu", "cpu_family", "cpu_model", "vector_bits", "cores", "cpu_quota")
ACCURACIES = ("running_accuracy", "train_accuracy", "val_accuracy", "val_top5")


def to_csv(comparisons: Sequence[CaseRows], targets: Mapping[str, float | None]) -> str:
    lines = [_figures(item, row, targets.get(item.experiment)) for item in comparisons for row in item.rows.values()]
    return _written(lines)


def metrics_csv(comparisons: Sequence[CaseRows]) -> str:
    """One line for each of the notebooks' own metrics and each point of their curves; empty if there are none."""
    everything: list[Series[Any]] = [*metric_series(comparisons), *curve_series(comparisons)]
    lines = [
        {
            "experiment": series.row.experiment,
            "loader": series.row.loader,
            "name": series.name,
            "axis": series.definition.axis if isinstance(series.definition, Curve) else None,
            "x": series.x,
            "mean": series.sample.mean,
            "interval": series.sample.interval,
            "seeds": len(series.sample.values),
            "too_noisy": series.noise,
        }
        for series in everything
    ]
    return _written(lines) if lines else ""


def _written(lines: Sequence[Mapping[str, str | float | None]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(lines[0])
    writer.writerows([_cell(value) for value in line.values()] for line in lines)
    return text.getvalue()


def _figures(comparison: CaseRows, row: Row, target: float | None) -> dict[str, str | float | None]:
    line: dict[str, str | float | None] = {
        "experiment": row.experiment,
        "case": row.case,
        "loader": row.loader,
        "status": row.status,
        "seeds": len(row.records),
        "tags": " ".join(row.tags),
    }
    for measure, rivals in RIVALS.items():
        line[f"{measure}_images_per_second"] = row.figure(measure)
        line[f"{measure}_spread"] = _spread(row, measure)
        line[f"{measure}_workers"] = " ".join(map(str, row.workers(measure)))
        line |= {f"{measure}_over_{rival}": comparison.ratio(row.loader, rival, measure) for rival in rivals}
    line["waiting_share"] = row.waiting
    line |= {measure: row.figure(measure) for measure in COSTS}
    line |= {f"{measure}_images_per_second": row.figure(measure) for measure in ("first_epoch", "uncached")}
    for kind in ACCURACIES:
        accuracy = row.accuracy(kind)
        line[kind], line[f"{kind}_interval"] = (accuracy.mean, accuracy.interval) if accuracy else (None, None)
    line |= {"target_accuracy": target, "seconds_to_target": row.seconds_to(target) if target else None}
    return line | _intervals(comparison, row) | _circumstances(comparison, row)


def _spread(row: Row, measure: Measure) -> float | None:
    """The interquartile range of all timed epochs, as a share of their median."""
    if measure == "training":
        rates = [rate for training in row.trainings.values() for rate in epoch_rates(training)]
    else:
        rates = [rate for case in row.cases.values() for rate in case_rates(case, measure)]
    if len(rates) < 2:
        return None
    low, middle, high = quantiles(rates, method="inclusive")
    return (high - low) / middle


def _intervals(comparison: CaseRows, row: Row) -> dict[str, str | float | None]:
    """The ends of each speed's and each ratio's 95% interval. One that is too noisy has a cause instead."""
    line: dict[str, str | float | None] = {}
    for measure, rivals in RIVALS.items():
        found = {f"{measure}_images_per_second": row.estimate(measure)}
        found |= {f"{measure}_over_{rival}": comparison.estimate(row.loader, rival, measure) for rival in rivals}
        for name, estimate in found.items():
            line[f"{name}_low"] = estimate.low if estimate and not estimate.noise else None
            line[f"{name}_high"] = estimate.high if estimate and not estimate.noise else None
        line[f"{measure}_too_noisy"] = next((each.noise for each in found.values() if each and each.noise), None)
    return line


def _circumstances(comparison: CaseRows, row: Row) -> dict[str, str | float | None]:
    line: dict[str, str | float | None] = {measure: row.figure(measure) for measure in STARTS}
    equivalence = comparison.equivalence(row.loader, STOCK) if row.loader not in BOUNDS else None
    line["val_accuracy_gap_to_stock"] = equivalence.gap if equivalence else None
    line["val_accuracy_gap_interval"] = equivalence.interval if equivalence else None
    line["val_accuracy_verdict"] = equivalence.verdict if equivalence else None
    line["path"] = cells.path(row).removeprefix(EMPTY)
    return line | {name: getattr(row.record.environment.hardware, name) if row.records else None for name in HARDWARE}


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):
        text = one_line(value)
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text  # a spreadsheet would run it
    if value is None or math.isinf(value):
        return ""
    return f"{value:.0f}" if value >= 1000 else f"{value:.4g}"
