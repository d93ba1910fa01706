"""The charts of the answers: beside each on the page, and the first as one SVG file for a README."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from loaderbench.reporting.answers.answer import Answer, answers, speed_ups
from loaderbench.reporting.answers.ranking import rank
from loaderbench.reporting.estimate import TOO_NOISY, Estimate, mean_of
from loaderbench.reporting.page import plots
from loaderbench.reporting.page.blocks import Chart
from loaderbench.reporting.page.canvas import canvas, colours, short, to_svg
from loaderbench.reporting.page.costs import start_charts
from loaderbench.reporting.rows import CaseRows, gather
from loaderbench.reporting.tables import cells, starts
from loaderbench.results.folder import Results
from loaderbench.results.manifest import COPY, OURS, REPLAY, STOCK, Measure

MEASURE_TITLES: dict[Measure, str] = {"training": "In training", "alone": "Loader alone"}
IN_BRIEF = {STOCK: "stock is DataLoader.", REPLAY: "replay trains on cached batches."}
MOST_CHARTS, MOST_ROWS = 12, 40


def answer_charts(answer: Answer, palette: Mapping[str, str]) -> list[Chart]:
    items = answer.comparisons
    if answer.measure in starts.STARTS:
        return [chart for item in items for chart in start_charts(item, palette)]
    if len(items) > MOST_CHARTS:
        return list(_spreads(items, answer.fastest, palette)) if answer.fastest else []
    charts = []
    for item in items:
        for measure, name in MEASURE_TITLES.items():
            if len(found := speed_bars(item, measure, palette)) > 1:
                note = f"{OURS} ran unfused." if OURS in found and cells.is_unfused(item.rows[OURS]) else ""
                title = name if len(items) == 1 else item.case
                charts.append(Chart(title, _subtitle(item, measure), plots.bars(found), note=note * (len(items) > 1)))
    return charts


def speed_bars(comparison: CaseRows, measure: Measure, palette: Mapping[str, str]) -> dict[str, plots.Bar]:
    """The loaders, the fastest first, and then the bound that applies. Each has its ratio to the answer's reference."""
    ranking = rank(comparison, measure)
    reference = _reference(comparison, measure)
    found = {}
    for name in (*ranking.speeds, REPLAY if measure == "training" else COPY):
        if name in comparison.rows and (speed := comparison.rows[name].estimate(measure)):
            ratio = comparison.estimate(name, reference, measure) if name != reference else None
            remark = TOO_NOISY if speed.noise else cells.estimate(ratio) if ratio and not ratio.noise else ""
            found[name] = plots.Bar(speed, palette[name], f"{cells.digits(speed.value)}\n{remark}".strip())
    return found


def _reference(comparison: CaseRows, measure: Measure) -> str:
    ranking = rank(comparison, measure)
    return ranking.reference if len(ranking.speeds) > 1 and STOCK not in ranking.speeds else STOCK


def _subtitle(comparison: CaseRows, measure: Measure) -> str:
    return f"{comparison.unit} a second; over {_reference(comparison, measure)} (95% interval)"


def _spreads(comparisons: Sequence[CaseRows], loader: str, palette: Mapping[str, str]) -> Iterator[Chart]:
    """Many cases, gathered by the start of their names, with the worst first."""
    for rival in [*list(speed_ups(comparisons, loader))[:2], COPY]:
        groups: dict[str, list[Estimate]] = defaultdict(list)
        ratios = {item.case: ratio for item in comparisons if (ratio := item.estimate(loader, rival))}
        trusted = {case: ratio for case, ratio in ratios.items() if not ratio.noise}
        for case, ratio in trusted.items():
            groups[case.partition(",")[0] if len(comparisons) > MOST_ROWS else case].append(ratio)
        if not groups:
            continue
        shown = dict(sorted(groups.items(), key=lambda group: mean_of(group[1]).value)[:MOST_ROWS])
        notes = ["A thick line is the 95% interval."]
        if len(groups) < len(trusted):
            notes = ["A dot is the geometric mean over a row's cases, and a line covers their 95% intervals."]
        notes += [f"These are the worst {len(shown)} of {len(groups)} rows."] * (len(shown) < len(groups))
        if noisy := len(ratios) - len(trusted):
            notes.append(f"Left out as {TOO_NOISY}: {cells.counted(noisy, 'case')}.")
        hollow = {item.case for item in comparisons if cells.is_unfused(item.rows[loader])} & shown.keys()
        notes += ["A hollow dot ran unfused."] * bool(hollow)
        svg = plots.ranges(shown, palette[rival], hollow)
        yield Chart(f"{loader} over {rival}", cells.counted(len(trusted), "case"), svg, note=" ".join(notes))


def headline_svg(results: Results) -> str:
    """It has no background, and its grey text is legible on light and on dark."""
    of_speed = [answer for answer in answers(gather(results)) if answer.measure in MEASURE_TITLES]
    compared = [item for answer in of_speed for item in answer.comparisons]
    if not compared:
        raise ValueError(f"{results.manifest.suite} has no speeds of two loaders to plot. Leave out --plot.")
    comparison = compared[0]
    palette = colours(comparison.rows)
    panels = {measure: speed_bars(comparison, measure, palette) for measure in reversed(MEASURE_TITLES)}
    found = {measure: bars for measure, bars in panels.items() if len(bars) > 1}
    with canvas(0.9 + max(map(plots.bars_height, found.values())), 4.6 * len(found)) as figure:
        figure.set_layout_engine("constrained", wspace=0.08)
        for axes, (measure, bars) in zip(figure.subplots(1, len(found), squeeze=False)[0], found.items(), strict=True):
            plots.draw_bars(axes, bars)
            title = f"{MEASURE_TITLES[measure]}, {short(comparison.unit)}/s"
            axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
            axes.set_ylim(max(map(len, found.values())) - 0.5, -0.5)
        references = cells.listed(list(dict.fromkeys(short(_reference(comparison, measure)) for measure in found)))
        drawn = {name for bars in found.values() for name in bars}
        said = "".join(f" {text}" for name, text in IN_BRIEF.items() if name in drawn)
        figure.supxlabel(f"Ratios are to {references}, with 95% intervals.\n{said.strip()}".strip(), fontsize=10)
        return to_svg(figure) + "\n"
