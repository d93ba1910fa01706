"""The charts of the answers: beside each on the page, and the first as one SVG file for a README."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from loaderbench.reporting.answers.answer import Answer, answers, speed_ups
from loaderbench.reporting.answers.ranking import rank
from loaderbench.reporting.page import plots
from loaderbench.reporting.page.blocks import Chart
from loaderbench.reporting.page.canvas import canvas, colours, short, to_svg
from loaderbench.reporting.page.plots import draw_bars
from loaderbench.reporting.rows import CaseRows, gather
from loaderbench.reporting.tables import cells
from loaderbench.results.folder import Results
from loaderbench.results.manifest import COPY, REPLAY, Measure

MEASURE_TITLES: dict[Measure, str] = {"training": "In training", "alone": "Loader alone"}
MOST_CHARTS, MOST_ROWS = 12, 40


def answer_charts(answer: Answer, palette: Mapping[str, str]) -> list[Chart]:
    items = answer.comparisons
    if len(items) > MOST_CHARTS:
        return list(_spreads(items, answer.fastest, palette))
    return [
        Chart(name if len(items) == 1 else item.case, f"{item.unit} a second", plots.bars(s, palette, cells.digits))
        for item in items
        for measure, name in MEASURE_TITLES.items()
        if len(s := speeds(item, measure)) > 1
    ]


def speeds(comparison: CaseRows, measure: Measure) -> dict[str, float]:
    """The loaders, the fastest first, and then the bound that applies."""
    bound = comparison.rows.get(REPLAY if measure == "training" else COPY)
    figure = bound.figure(measure) if bound else None
    return rank(comparison, measure).speeds | ({bound.loader: figure} if bound and figure else {})


def _spreads(comparisons: Sequence[CaseRows], loader: str, palette: Mapping[str, str]) -> Iterator[Chart]:
    """Many cases, gathered by the start of their names, with the worst first."""
    ratios = speed_ups(comparisons, loader)
    rivals = list(ratios)[:2]
    ratios[COPY] = {item.case: ratio for item in comparisons if (ratio := item.ratio(loader, COPY))}
    for rival in [*rivals, COPY] if ratios[COPY] else rivals:
        groups = defaultdict(list)
        for case, ratio in ratios[rival].items():
            groups[case.partition(",")[0] if len(comparisons) > MOST_ROWS else case].append(ratio)
        shown = dict(sorted(groups.items(), key=lambda group: median(group[1]))[:MOST_ROWS])
        notes = ["A dot is the median over a row's cases, and a line their range."] * (len(groups) < len(ratios[rival]))
        notes += [f"These are the worst {len(shown)} of {len(groups)} rows."] * (len(shown) < len(groups))
        subtitle = "copy only fills batches: it is the ceiling" if rival == COPY else f"{len(ratios[rival])} cases"
        yield Chart(f"{loader} over {rival}", subtitle, plots.ranges(shown, palette[rival]), note=" ".join(notes))


def headline_svg(results: Results) -> str:
    """It has no background, and its grey text is legible on light and on dark."""
    compared = [item for answer in answers(gather(results)) for item in answer.comparisons]
    if not compared:
        raise ValueError(f"{results.manifest.suite} has no experiment with two loaders to plot. Leave out --plot.")
    comparison = compared[0]
    found = {name: s for measure, name in reversed(MEASURE_TITLES.items()) if len(s := speeds(comparison, measure)) > 1}
    with canvas(0.5 + 0.33 * max(map(len, found.values())), 4.2 * len(found)) as figure:
        figure.set_layout_engine("constrained", wspace=0.08)
        for axes, (name, values) in zip(figure.subplots(1, len(found), squeeze=False)[0], found.items(), strict=True):
            draw_bars(axes, values, colours(comparison.rows), cells.digits)
            axes.set_title(f"{name}, {short(comparison.unit)}/s", loc="left", fontsize=11, fontweight="bold")
            axes.set_ylim(max(map(len, found.values())) - 0.5, -0.5)
        return to_svg(figure) + "\n"
