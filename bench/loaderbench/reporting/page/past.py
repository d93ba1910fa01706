"""History across commits. Only runs that are like the present ones are joined by a line."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from loaderbench.markdown import EMPTY, table_of
from loaderbench.reporting.answers.answer import answers
from loaderbench.reporting.history import PastResults
from loaderbench.reporting.page import plots
from loaderbench.reporting.page.blocks import Chart, Section
from loaderbench.reporting.page.opening import MEASURE_TITLES
from loaderbench.reporting.rows import CaseRows, by_experiment, every_row, gather
from loaderbench.reporting.rules.likeness import speed_differences
from loaderbench.results.folder import Results
from loaderbench.results.manifest import BOUNDS, Measure

Past = list[tuple[PastResults, Sequence[CaseRows]]]
NONE_YET = "No earlier results were found in git history, beside this folder, or among its replaced records."


def history_section(present: Results, snapshots: Sequence[PastResults], palette: Mapping[str, str]) -> Section:
    if len(snapshots) < 2:
        return Section("History", "", blocks=[NONE_YET])
    gathered = [(each, by_experiment(gather(each.results))) for each in snapshots]
    charts: list[Chart] = []
    rows = []
    for experiment, now in by_experiment(gather(present)).items():
        past: Past = [(each, found[experiment]) for each, found in gathered if experiment in found]
        reasons = [_differences(items, now) for _, items in past]
        charts += _charts(experiment, [each for each, why in zip(past, reasons, strict=True) if not why], palette)
        rows += [
            {
                "Experiment": experiment,
                "Commit": each.commit or EMPTY,
                "Date": each.date[:16].replace("T", " "),
                "From": each.source,
                "Answer": answers(items)[0].headline,
                "Unlike the present": why or EMPTY,
            }
            for (each, items), why in reversed(list(zip(past, reasons, strict=True)))
        ]
    intro = (
        "Results from git history, from other folders and from replaced records. A line joins only runs with the "
        "present machine, data and parameters, and none that is too noisy. If all lines move together, the machine "
        "moved. A + marks modified code."
    )
    return Section("History", intro, charts, [table_of(rows, labels=6)])


def _differences(past: Sequence[CaseRows], now: Sequence[CaseRows]) -> str:
    present = {row.loader: row for row in every_row(now) if row.records}
    rows = {row.loader: row for row in every_row(past) if row.records and row.loader in present}
    found = dict.fromkeys(text for name, row in rows.items() for text in speed_differences(present[name], row))
    return "; ".join(found) if rows else "no loader in common"


def _charts(experiment: str, past: Past, palette: Mapping[str, str]) -> Iterator[Chart]:
    for measure, name in MEASURE_TITLES.items():
        series = {loader: line for loader in palette if (line := _line(past, loader, measure, palette[loader]))}
        if any(len(line.x) > 1 for line in series.values()):
            ticks, items = [each.commit or each.date[5:10] for each, _ in past], past[-1][1]
            subtitle = f"{items[0].unit} a second, {name.lower()}" + "; the median over cases" * (len(items) > 1)
            svg = plots.lines(list(series.values()), "commit", ticks=ticks, speeds=True)
            yield Chart(experiment, subtitle, svg, {loader: line.colour for loader, line in series.items()})


def _trusted(comparisons: Sequence[CaseRows], loader: str, measure: Measure) -> dict[str, float]:
    found = {item.case: item.rows[loader].estimate(measure) for item in comparisons if loader in item.rows}
    return {case: speed.value for case, speed in found.items() if speed and not speed.noise}


def _line(past: Past, loader: str, measure: Measure, colour: str) -> plots.Line | None:
    """Over the cases that the loader has in each of its snapshots, so that a new case is no change in speed."""
    found = {place: speeds for place, (_, items) in enumerate(past) if (speeds := _trusted(items, loader, measure))}
    common = set.intersection(*map(set, found.values())) if found else None
    if not common or (loader in BOUNDS and measure == "alone"):
        return None
    return plots.Line(list(found), [median(speeds[case] for case in common) for speeds in found.values()], colour)
