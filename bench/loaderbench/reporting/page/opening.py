"""The charts beside each answer."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from loaderbench.reporting.answers.answer import Answer, speed_ups
from loaderbench.reporting.answers.ranking import rank
from loaderbench.reporting.page import plots
from loaderbench.reporting.page.blocks import Chart
from loaderbench.reporting.rows import Comparison
from loaderbench.reporting.tables import cells
from loaderbench.results.manifest import COPY, REPLAY, STOCK, Measure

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


def speeds(comparison: Comparison, measure: Measure) -> dict[str, float]:
    """The loaders, the fastest first, and then the bound that applies."""
    bound = comparison.rows.get(REPLAY if measure == "training" else COPY)
    figure = bound.figure(measure) if bound else None
    return rank(comparison, measure).speeds | ({bound.loader: figure} if bound and figure else {})


def _spreads(comparisons: Sequence[Comparison], loader: str, palette: Mapping[str, str]) -> Iterator[Chart]:
    """Many cases, gathered by the start of their names, with the worst first."""
    ratios = speed_ups(comparisons, loader)
    rivals = sorted(ratios, key=lambda name: (name != STOCK, median(ratios[name].values())))[:2]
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
