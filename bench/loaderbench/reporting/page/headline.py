"""A suite's first answer as one SVG file, for a README."""

from loaderbench.reporting.answers.answer import answers
from loaderbench.reporting.page.canvas import canvas, colours, short, to_svg
from loaderbench.reporting.page.opening import MEASURE_TITLES, speeds
from loaderbench.reporting.page.plots import draw_bars
from loaderbench.reporting.rows import gather
from loaderbench.reporting.tables import cells
from loaderbench.results.folder import Results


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
