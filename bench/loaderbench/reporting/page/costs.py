"""Where time and memory go: in an epoch, on each rank and before the first batch."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from loaderbench.reporting.answers import profiles
from loaderbench.reporting.answers.ranking import main_measure
from loaderbench.reporting.page import plots
from loaderbench.reporting.page.blocks import Chart, Panel, Section, noise_note, panels, title_of
from loaderbench.reporting.page.canvas import PURPLE, RED, colours
from loaderbench.reporting.rows import CaseRows, Row, every_row
from loaderbench.reporting.tables import break_even, cells
from loaderbench.reporting.tables.costs import is_weighed, own_preparation
from loaderbench.reporting.tables.starts import STARTS, has_both_starts
from loaderbench.results.manifest import BOUNDS

MOST_EPOCHS = 1000
PART_COLOURS = dict(
    zip([*profiles.PARTS.values(), profiles.REST], ("#7c9cc4", RED, "#c9a400", PURPLE, "#b3aca3"), strict=True)
)


def start_section(comparisons: Sequence[CaseRows], palette: Mapping[str, str]) -> Section:
    weighed = list(filter(is_weighed, comparisons))
    charts = [chart for item in weighed if item.trains for chart in start_charts(item, palette)]  # else in the answer
    charts += [chart for panel in panels(weighed, palette) for chart in _cost_charts(panel, comparisons)]
    intro = "Memory is the peak of all processes. A line across a bar is its 95% interval."
    return Section("Start-up and memory", intro, charts)


def start_charts(comparison: CaseRows, palette: Mapping[str, str]) -> Iterator[Chart]:
    for measure, name in STARTS.items():
        if bars := _duration_bars(comparison.loaders, measure, palette):
            yield Chart(title_of(comparison), f"{name.lower()}; shorter is better", plots.bars(bars))


def break_even_section(comparisons: Sequence[CaseRows], palette: Mapping[str, str]) -> Section:
    charts = []
    for item in comparisons:
        pairs = [each for each in break_even.break_evens(item, comparisons) if each.ratio.above(1) and not each.noise]
        if not pairs:
            continue
        end = max(2, math.ceil(min(1.5 * max(each.epochs(each.cost) for each in pairs), MOST_EPOCHS)))
        found = [*break_even.timelines(item, comparisons), *(each.rival for each in pairs)]
        shown = {each.name: each for each in found if not (each.noise or noise_note([each.row], main_measure(item)))}
        spare = colours([*palette, *shown])
        legend = {name: palette.get(name) or spare[name] for name in shown}
        ends = [0, 1, end]
        series = [plots.Line(ends, list(map(shown[name].after, ends)), legend[name], marked=False) for name in shown]
        subtitle = f"seconds of a first run, {'in training' if item.trains else 'alone'}; lower is better"
        note = "" if has_both_starts(item) else "Starts are not counted."
        charts.append(Chart(title_of(item), subtitle, plots.lines(series, "epochs"), legend, note))
    table = break_even.break_even_table(comparisons, comparisons)
    return Section("Break-even", break_even.LEGEND, charts, [table] if table.rows else [])


def _duration_bars(rows: Mapping[str, Row], measure: str, palette: Mapping[str, str]) -> dict[str, plots.Bar]:
    return {
        name: plots.Bar(found, palette[name], cells.duration(row, measure))
        for name, row in rows.items()
        if (found := row.estimate(measure))
    }


def _cost_charts(panel: Panel, everything: Sequence[CaseRows]) -> Iterator[Chart]:
    loaders = {name: row for name, row in panel.rows.items() if name not in BOUNDS}
    preparing = {name: row for name, row in loaders.items() if own_preparation(row, everything)}
    if preparing:
        svg = plots.bars(_duration_bars(preparing, "preparation_seconds", panel.colours))
        others = [name for name in loaders if name not in preparing]
        yield Chart(panel.title, "preparation", svg, note=f"None for {cells.listed(others)}." * bool(others))
    peaks = {
        name: plots.Bar(peak, panel.colours[name], cells.megabytes(peak.value))
        for name, row in loaders.items()
        if (peak := row.estimate("peak_memory_bytes")) and peak.value
    }
    if peaks:
        yield Chart(panel.title, "peak memory", plots.bars(peaks))


def profile_section(trained: Sequence[Panel]) -> Section:
    charts = []
    for panel in trained:
        rows = {name: parts for name, row in panel.rows.items() if (parts := profiles.epoch_parts(row))}
        if rows:
            floor = profiles.replay_floor(panel.comparison) if panel.comparison else None
            charts.append(_parts_chart(panel.title, rows, floor, _profile_noise(panel.rows.values())))
    intro = (
        "One steady epoch without evaluation, split by the shares of all epochs. Whatever lies beyond replay's line "
        "is the loader's cost. A loader that takes cores from the model also lengthens the step."
    )
    return Section("Time profile", intro, charts)


def rank_section(comparisons: Sequence[CaseRows]) -> Section:
    charts = []
    for row in every_row(comparisons):
        slowest = profiles.stragglers(row)
        ranks = {f"rank {n}{', straggler' * (n in slowest)}": parts for n, parts in enumerate(profiles.rank_parts(row))}
        if ranks:
            charts.append(_parts_chart(row.name, ranks, note=profiles.straggler_sentence(row) or _profile_noise([row])))
    intro = "Ranks synchronise at every step, so all are as slow as the straggler: the one that waits least."
    return Section("Ranks", intro, charts)


def _profile_noise(rows: Iterable[Row]) -> str:
    noisy = [row.loader for row in rows if row.epochs_noise or noise_note([row], "training")]
    return f"Too noisy to tell: {cells.listed(noisy)}." if noisy else ""


def _parts_chart(
    title: str, rows: Mapping[str, Mapping[str, float]], floor: float | None = None, note: str = ""
) -> Chart:
    used = {part: colour for part, colour in PART_COLOURS.items() if any(parts[part] for parts in rows.values())}
    level = f"Replay, {cells.seconds(floor)}" if floor else ""
    return Chart(title, "seconds an epoch", plots.stacks(rows, used, cells.seconds, floor), used, note, level)
