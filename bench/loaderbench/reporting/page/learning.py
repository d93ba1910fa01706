"""Accuracy against time, and the notebooks' own metrics and curves."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import fmean

from loaderbench.markdown import EMPTY, Table
from loaderbench.reporting.answers.profiles import epoch_seconds
from loaderbench.reporting.page import plots
from loaderbench.reporting.page.blocks import MOST_SERIES, Chart, Panel, Section, noise_note
from loaderbench.reporting.page.canvas import colours, compact
from loaderbench.reporting.rows import CaseRows, Row
from loaderbench.reporting.series import Series, curve_series, metric_series
from loaderbench.reporting.tables import cells
from loaderbench.reporting.tables.metrics import METRIC_LEGEND, own_cell
from loaderbench.results.manifest import BOUNDS
from loaderbench.results.record import Curve

Points = list[Series[Curve]]


def percent(value: float) -> str:
    return f"{100 * value:.4g}%"


def accuracy_section(panels: Sequence[Panel], targets: Mapping[str, float | None]) -> Section:
    charts = []
    for panel in panels:
        rows = {name: row for name, row in panel.rows.items() if row.loader not in BOUNDS}
        found = {name: line for name, row in rows.items() if (line := _accuracy(row, panel.colours[name]))}
        if not found:
            continue
        target = targets.get(panel.comparison.experiment) if panel.comparison else None
        seeds = min(len(rows[name].trainings) for name in found)
        legend = {name: line.colour for name, line in found.items()}
        level = f"Target, {percent(target)}" if target else ""
        svg = plots.lines(list(found.values()), "seconds of training", percent, level=target, from_zero=True)
        subtitle = f"validation accuracy, {cells.counted(seeds, 'seed')}"
        charts.append(Chart(panel.title, subtitle, svg, legend, noise_note(rows.values(), "training"), level))
    intro = "A dot is the end of an epoch, as the mean over seeds. A band runs from the worst seed to the best."
    return Section("Accuracy", intro, charts)


def metric_section(comparisons: Sequence[CaseRows], palette: Mapping[str, str]) -> Section:
    found = metric_series(comparisons)
    several = len({item.experiment for item in comparisons}) > 1
    blank = {item.row.loader: EMPTY for item in found}
    rows: dict[tuple[str, str], dict[str, str]] = defaultdict(blank.copy)
    for item in found:
        rows[item.row.experiment if several else EMPTY, item.name][item.row.loader] = own_cell(item)
    header = ["Experiment", "Metric", *blank]
    blocks = [Table(header, [[*names, *row.values()] for names, row in rows.items()], labels=2)] if rows else []
    intro = f"{METRIC_LEGEND} A band runs from the worst seed to the best."
    return Section("Metrics", intro, list(_curve_charts(comparisons, palette)), blocks)


def _accuracy(row: Row, colour: str) -> plots.Line | None:
    steady = epoch_seconds(row) if row.replay_ratios else None  # as in the table's time to a target
    runs = [
        [
            (end, epoch.val_accuracy)
            for end, epoch in zip(accumulate(steady or epoch.seconds for epoch in run.epochs), run.epochs, strict=True)
            if epoch.val_accuracy is not None
        ]
        for run in row.trainings.values()
    ]
    epochs = list(zip(*runs, strict=False))  # as far as every seed went
    times = [fmean(end for end, _ in seeds) for seeds in epochs]
    return _line(times, [[value for _, value in seeds] for seeds in epochs], colour) if epochs else None


def _line(x: Sequence[float], samples: Sequence[Sequence[float]], colour: str) -> plots.Line:
    band = (list(map(min, samples)), list(map(max, samples))) if max(map(len, samples)) > 1 else None
    return plots.Line(x, list(map(fmean, samples)), colour, band)


def _curve_charts(comparisons: Sequence[CaseRows], palette: Mapping[str, str]) -> Iterator[Chart]:
    """Several curves of a run on one axis share a chart. A single one is drawn with the same curve of other runs."""
    runs: dict[tuple[str, str, str, bool], dict[str, Points]] = defaultdict(lambda: defaultdict(list))
    for point in curve_series(comparisons):
        curve = point.definition
        runs[point.row.experiment, point.row.loader, curve.axis, curve.percent][curve.name].append(point)
    charts: dict[tuple[str, str, str, bool], dict[str, Points]] = defaultdict(dict)
    for (experiment, loader, axis, is_percent), curves in runs.items():
        has_rivals = any(key[0] == experiment and key[1] != loader for key in runs)
        for name, points in ((name, points) for name, points in curves.items() if len(points) > 1):
            if len(curves) > 1:
                charts[experiment, loader, axis, is_percent][name] = points
            elif has_rivals:
                charts[experiment, name, axis, is_percent][loader] = points
            else:
                charts[f"Experiments with {loader} only", name, axis, is_percent][experiment] = points
    for (title, subtitle, axis, is_percent), curves in charts.items():
        for names in (list(curves)[start : start + MOST_SERIES] for start in range(0, len(curves), MOST_SERIES)):
            legend = {name: palette[name] for name in names} if set(names) <= set(palette) else colours(names)
            ordered = {name: sorted(curves[name], key=lambda point: point.x or 0) for name in names}
            series = [
                _line([p.x or 0 for p in ps], [p.sample.values for p in ps], legend[n]) for n, ps in ordered.items()
            ]
            yield Chart(title, subtitle, plots.lines(series, axis, percent if is_percent else compact), legend)
