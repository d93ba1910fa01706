"""What a loader costs before its first batch and in memory, and when that has paid off."""

import math
from collections.abc import Iterator, Mapping, Sequence

from loaderbench.reporting.answers.break_even import break_evens, is_weighed
from loaderbench.reporting.answers.profiles import epoch_seconds
from loaderbench.reporting.page import plots
from loaderbench.reporting.page.blocks import Chart, Section
from loaderbench.reporting.page.canvas import PURPLE
from loaderbench.reporting.page.panels import Panel, panels, title_of
from loaderbench.reporting.rows import Comparison, Row
from loaderbench.reporting.tables import cells
from loaderbench.reporting.tables.costs import LEGEND, break_even_table
from loaderbench.results.manifest import BOUNDS

STEPS = {"Preparing, once": "preparation_seconds", "First batch, each run": "first_batch_seconds"}
STEP_COLOURS = dict(zip(STEPS, (PURPLE, "#1fb2c4"), strict=True))


def start_section(comparisons: Sequence[Comparison], palette: Mapping[str, str]) -> Section:
    found = panels([item for item in comparisons if is_weighed(item)], palette)
    intro = (
        "Preparing writes a loader's own file, which later runs reuse. Memory is the peak of all processes together."
    )
    return Section("Start-up and memory", intro, [c for panel in found for c in (*_starts(panel), *_memory(panel))])


def break_even_section(comparisons: Sequence[Comparison], palette: Mapping[str, str]) -> Section:
    charts = []
    for item in filter(is_weighed, comparisons):
        if not (steps := [each for each in break_evens(item, comparisons) if each.clear]):
            continue
        longest = max((each.epochs for each in steps if math.isfinite(each.epochs)), default=1)
        end = max(2, math.ceil(min(2.5 * longest, 1000)))
        series = {
            name: plots.Line([0, end], [start, start + end * epoch], palette[name], marked=False)
            for name, row in item.rows.items()
            if name not in BOUNDS and (epoch := epoch_seconds(row))
            for start in [sum(_steps(row).values())]
        }
        subtitle = f"seconds of a first run, {'in training' if item.trains else 'alone'}; lower is better"
        legend = {name: line.colour for name, line in series.items()}
        charts.append(Chart(title_of(item), subtitle, plots.lines(list(series.values()), "epochs"), legend))
    table = break_even_table(comparisons, comparisons)
    return Section("Break-even", LEGEND, charts, [table] if table.rows else [])


def _steps(row: Row) -> dict[str, float]:
    return {step: seconds for step, measure in STEPS.items() if (seconds := row.figure(measure))}


def _starts(panel: Panel) -> Iterator[Chart]:
    rows = {name: _steps(row) for name, row in panel.rows.items() if name not in BOUNDS}
    if used := {step: colour for step, colour in STEP_COLOURS.items() if any(step in steps for steps in rows.values())}:
        yield Chart(panel.title, "seconds of start-up", plots.stacks(rows, used, cells.seconds), used)


def _memory(panel: Panel) -> Iterator[Chart]:
    loaders = {name: row for name, row in panel.rows.items() if name not in BOUNDS}
    if peaks := {name: peak for name, row in loaders.items() if (peak := row.figure("peak_memory_bytes"))}:
        yield Chart(panel.title, "peak memory", plots.bars(peaks, panel.colours, cells.megabytes))
