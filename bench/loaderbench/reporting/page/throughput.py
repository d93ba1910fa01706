"""Speed by worker count, by batch size and by rank count."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from loaderbench.reporting.page import plots
from loaderbench.reporting.page.blocks import Chart, Section, title_of
from loaderbench.reporting.page.canvas import compact
from loaderbench.reporting.page.learning import percent
from loaderbench.reporting.page.opening import MEASURE_TITLES, MOST_CHARTS
from loaderbench.reporting.rows import CaseRows, Row, by_experiment
from loaderbench.reporting.tables import cells, sweeps
from loaderbench.results.manifest import REPLAY, Measure

Figures = dict[str, dict[int, float]]  # loader -> setting -> speed
BATCH_IN_NAME = re.compile(r"(?:^|, )batch (\d+)")
SETTINGS = {"batch_size": "batch size", "ranks": "ranks", "workers": "workers"}


class Sweep(NamedTuple):
    title: str
    subtitle: str
    setting: str
    figures: Figures
    note: str = ""


def throughput_section(comparisons: Sequence[CaseRows], palette: Mapping[str, str]) -> Section:
    found = [*_by_workers(comparisons), *_by_settings(comparisons)]
    charts = [_chart(each, palette) for each in found if any(len(points) > 1 for points in each.figures.values())]
    return Section("Throughput", f"{sweeps.LEGEND} An axis that spans over tenfold is logarithmic.", charts)


def _by_workers(comparisons: Sequence[CaseRows]) -> Iterator[Sweep]:
    for experiment, items in by_experiment(comparisons).items():
        cases = {title_of(item): _swept(item, "alone") for item in items}
        notes = {title_of(item): sweeps.sweep_note(item, "alone") for item in items}
        for each in _each_or_typical(experiment, cases, items[0].unit, "workers"):
            yield each._replace(note=notes.get(each.title, ""))
        note = sweeps.sweep_note(items[0], "training")
        yield Sweep(experiment, "share of replay's speed, in training", "workers", _swept(items[0], "training"), note)


def _swept(comparison: CaseRows, measure: Measure) -> Figures:
    return {name: sweeps.sweep(comparison, row, measure) for name, row in _loaders(comparison)}


def _by_settings(comparisons: Sequence[CaseRows]) -> Iterator[Sweep]:
    """Cases whose names differ only in the batch size, then experiments whose parameters differ in only one."""
    for experiment, items in by_experiment(comparisons).items():
        families: dict[str, dict[int, CaseRows]] = defaultdict(dict)
        for item in items:
            if size := BATCH_IN_NAME.search(item.case):
                families[BATCH_IN_NAME.sub("", item.case)][int(size[1])] = item
        speeds = {name or experiment: _speeds(family, "alone") for name, family in families.items() if len(family) > 1}
        yield from _each_or_typical(experiment, speeds, items[0].unit, "batch size")
    for setting, label in SETTINGS.items():
        families = defaultdict(dict)
        for item in comparisons:
            for record in [row.record for row in item.rows.values() if row.records][:1]:
                rest = {name: v for name, v in record.parameters.items() if name not in (setting, "loader", "seed")}
                if type(value := record.parameters.get(setting)) is int:
                    families[repr((item.machine, item.case, record.data_fingerprint, rest))][value] = item
        for family in (family for family in families.values() if len(family) > 1):
            title, unit = " / ".join(map(title_of, family.values())), next(iter(family.values())).unit
            for measure, name in MEASURE_TITLES.items():
                yield Sweep(title, f"{unit} a second, {name.lower()}", label, _speeds(family, measure))


def _loaders(comparison: CaseRows) -> Iterator[tuple[str, Row]]:
    return ((name, row) for name, row in comparison.rows.items() if name != REPLAY and row.records)


def _speeds(family: Mapping[int, CaseRows], measure: Measure) -> Figures:
    figures: Figures = defaultdict(dict)
    for value, item in family.items():
        for name, row in _loaders(item):
            if (speed := row.estimate(measure)) and not speed.noise:
                figures[name][value] = speed.value
    return figures


def _each_or_typical(experiment: str, cases: Mapping[str, Figures], unit: str, label: str) -> Iterator[Sweep]:
    """Many cases give medians, over those with the most points, so that no line is spared the hard ones."""
    if len(cases) <= MOST_CHARTS:
        yield from (Sweep(title, f"{unit} a second, alone", label, figures) for title, figures in cases.items())
        return
    alike = defaultdict(list)
    for case in cases.values():
        alike[frozenset((name, x) for name, points in case.items() for x in points)].append(case)
    chosen = alike[max(alike, key=lambda points: (len(points), len(alike[points])))]
    medians = {name: {x: median(case[name][x] for case in chosen) for x in xs} for name, xs in chosen[0].items()}
    subtitle = f"{unit} a second, alone; the median of {cells.counted(len(chosen), 'case')}"
    yield Sweep(experiment, subtitle, label, medians)


def _chart(sweep: Sweep, palette: Mapping[str, str]) -> Chart:
    title, subtitle, label, figures, note = sweep
    places = sorted({x for points in figures.values() for x in points})
    found = {name: dict(sorted(points.items())) for name, points in figures.items() if points}
    series = [plots.Line(list(map(places.index, ys)), list(ys.values()), palette[name]) for name, ys in found.items()]
    ticks = [f"{x:,}" for x in places]
    write, level = (percent, 1) if subtitle.startswith("share of replay") else (compact, None)
    svg = plots.lines(series, label, write, ticks=ticks, level=level, speeds=True)
    return Chart(title, subtitle, svg, {name: palette[name] for name in found}, note)
