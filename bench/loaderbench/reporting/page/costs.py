"""Where time and memory go: in an epoch, on each rank and before the first batch."""

import math
from collections.abc import Iterator, Mapping, Sequence

from loaderbench.reporting.answers import profiles
from loaderbench.reporting.page import plots
from loaderbench.reporting.page.blocks import Chart, Panel, Section, panels, title_of
from loaderbench.reporting.page.canvas import PURPLE, RED
from loaderbench.reporting.rows import CaseRows, Row, every_row
from loaderbench.reporting.tables import cells
from loaderbench.reporting.tables.loaders import BREAK_EVEN_LEGEND, break_even_table
from loaderbench.results.manifest import BOUNDS

STEPS = {"Preparing, once": "preparation_seconds", "First batch, each run": "first_batch_seconds"}
STEP_COLOURS = dict(zip(STEPS, (PURPLE, "#1fb2c4"), strict=True))
PART_COLOURS = dict(
    zip([*profiles.PARTS.values(), profiles.REST], ("#7c9cc4", RED, "#c9a400", PURPLE, "#b3aca3"), strict=True)
)


def start_section(comparisons: Sequence[CaseRows], palette: Mapping[str, str]) -> Section:
    found = panels([item for item in comparisons if profiles.is_weighed(item)], palette)
    intro = "Preparing writes a loader's own file, which later runs reuse. Memory is the peak of all processes."
    return Section("Start-up and memory", intro, [chart for panel in found for chart in _cost_charts(panel)])


def break_even_section(comparisons: Sequence[CaseRows], palette: Mapping[str, str]) -> Section:
    charts = []
    for item in filter(profiles.is_weighed, comparisons):
        if not (steps := [each for each in profiles.break_evens(item, comparisons) if each.clear]):
            continue
        longest = max((each.epochs for each in steps if math.isfinite(each.epochs)), default=1)
        end = max(2, math.ceil(min(2.5 * longest, 1000)))
        series = {
            name: plots.Line([0, end], [start, start + end * epoch], palette[name], marked=False)
            for name, row in item.loaders.items()
            if (epoch := profiles.epoch_seconds(row))
            for start in [sum(_steps(row).values())]
        }
        subtitle = f"seconds of a first run, {'in training' if item.trains else 'alone'}; lower is better"
        legend = {name: line.colour for name, line in series.items()}
        charts.append(Chart(title_of(item), subtitle, plots.lines(list(series.values()), "epochs"), legend))
    table = break_even_table(comparisons, comparisons)
    return Section("Break-even", BREAK_EVEN_LEGEND, charts, [table] if table.rows else [])


def _steps(row: Row) -> dict[str, float]:
    return {step: seconds for step, measure in STEPS.items() if (seconds := row.figure(measure))}


def _cost_charts(panel: Panel) -> Iterator[Chart]:
    loaders = {name: row for name, row in panel.rows.items() if name not in BOUNDS}
    rows = {name: _steps(row) for name, row in loaders.items()}
    if used := {step: colour for step, colour in STEP_COLOURS.items() if any(step in steps for steps in rows.values())}:
        yield Chart(panel.title, "seconds of start-up", plots.stacks(rows, used, cells.seconds), used)
    if peaks := {name: peak for name, row in loaders.items() if (peak := row.figure("peak_memory_bytes"))}:
        yield Chart(panel.title, "peak memory", plots.bars(peaks, panel.colours, cells.megabytes))


def profile_section(trained: Sequence[Panel]) -> Section:
    charts = []
    for panel in trained:
        rows = {name: parts for name, row in panel.rows.items() if (parts := profiles.epoch_parts(row))}
        if rows:
            floor = profiles.replay_floor(panel.comparison) if panel.comparison else None
            charts.append(_parts_chart(panel.title, rows, floor))
    intro = (
        "One epoch, without start-up and evaluation. Replay trains on cached batches, so whatever lies beyond its line "
        "is the loader's cost. A loader that takes cores from the model also lengthens the step."
    )
    return Section("Time profile", intro, charts)


def rank_section(comparisons: Sequence[CaseRows]) -> Section:
    charts = []
    for row in every_row(comparisons):
        slowest = profiles.stragglers(row)
        ranks = {f"rank {n}{', straggler' * (n in slowest)}": parts for n, parts in enumerate(profiles.rank_parts(row))}
        if ranks:
            charts.append(_parts_chart(row.name, ranks, note=profiles.straggler_sentence(row)))
    intro = "Ranks synchronise at every step, so all are as slow as the straggler: the one that waits least."
    return Section("Ranks", intro, charts)


def _parts_chart(
    title: str, rows: Mapping[str, Mapping[str, float]], floor: float | None = None, note: str = ""
) -> Chart:
    used = {part: colour for part, colour in PART_COLOURS.items() if any(parts[part] for parts in rows.values())}
    level = f"Replay floor, {cells.seconds(floor)}" if floor else ""
    return Chart(title, "seconds an epoch", plots.stacks(rows, used, cells.seconds, floor), used, note, level)
