"""The notebooks' own metrics and curves, gathered over seeds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from loaderbench.reporting.rows import CaseRows, Row, every_row
from loaderbench.reporting.statistics import Accuracy
from loaderbench.results.record import Curve, Metric, Record

Definition = TypeVar("Definition", Metric, Curve)


@dataclass(frozen=True)
class Series(Generic[Definition]):
    """One loader's values for one metric, or for one point of a curve."""

    row: Row
    definition: Definition
    x: float | None
    sample: Accuracy  # one value a seed
    noise: str = ""  # why it is too noisy to tell

    @property
    def name(self) -> str:
        return self.definition.name


def metric_series(comparisons: Sequence[CaseRows]) -> list[Series[Metric]]:
    return _gather(comparisons, lambda record: ((metric, None, metric.value) for metric in record.metrics))


def curve_series(comparisons: Sequence[CaseRows]) -> list[Series[Curve]]:
    return _gather(comparisons, lambda run: ((c, x, y) for c in run.curves for x, y in zip(c.x, c.y, strict=True)))


def _gather(
    comparisons: Sequence[CaseRows], points: Callable[[Record], Iterable[tuple[Definition, float | None, float]]]
) -> list[Series[Definition]]:
    series: list[Series[Definition]] = []
    # A record stands in one row for each of its cases, and must count once.
    for row in {(row.experiment, row.loader): row for row in every_row(comparisons) if row.records}.values():
        definitions: dict[str, Definition] = {}
        values: dict[tuple[str, float | None], list[tuple[float, str]]] = defaultdict(list)
        for record in row.records.values():
            for definition, x, value in points(record):
                definitions[definition.name] = definition
                values[definition.name, x].append((value, _disturbance(record, definition)))
        for (name, x), found in values.items():
            kept, causes = zip(*([each for each in found if not each[1]] or found), strict=True)
            series.append(Series(row, definitions[name], x, Accuracy(kept), causes[0]))
    return series


def _disturbance(record: Record, definition: Metric | Curve) -> str:
    return record.metrics_disturbance if isinstance(definition, Metric) and definition.timed else ""
