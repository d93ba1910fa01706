"""The tables of a notebook's own metrics and curves."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from loaderbench.markdown import EMPTY, Block, Table
from loaderbench.reporting.rows import CaseRows
from loaderbench.reporting.series import Series, curve_series, metric_series
from loaderbench.reporting.tables import cells

METRIC_LEGEND = (
    "A notebook's own metrics and curves are means over seeds ± a 95% interval; for a percentage, in points."
)


def metric_blocks(comparisons: Sequence[CaseRows]) -> list[Block]:
    """One table with a column for each loader, then one for each axis with a column for each curve."""
    metrics, curves = metric_series(comparisons), curve_series(comparisons)
    tables = {"Metric": {(item.name, item.row.loader): own_cell(item) for item in metrics}} if metrics else {}
    axes: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    several = len({item.row.loader for item in curves}) > 1
    for item in curves:
        column = f"{item.name}, {item.row.loader}" if several else item.name
        axes[item.definition.axis][f"{item.x:g}", column] = own_cell(item)
    return [_table(corner, entries) for corner, entries in (*tables.items(), *axes.items())]


def own_cell(series: Series[Any]) -> str:
    interval = None if series.noise else series.sample.interval
    return cells.marked(cells.own_figure(series.sample.mean, series.definition.percent, interval), series.noise)


def _table(corner: str, entries: dict[tuple[str, str], str]) -> Table:
    lines, columns = (dict.fromkeys(names) for names in zip(*entries, strict=True))
    rows = [[line, *(entries.get((line, column), EMPTY) for column in columns)] for line in lines]
    return Table([corner, *columns], rows)
