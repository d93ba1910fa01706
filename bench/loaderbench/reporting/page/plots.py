"""The four kinds of plot: bars, stacked bars, lines and ranges. Each returns SVG."""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from loaderbench.reporting.estimate import Estimate, mean_of
from loaderbench.reporting.page.canvas import INK, WHISKER, canvas, compact, label_ticks, short, to_svg

Write = Callable[[float], str]
DASHES = (0, (4, 3))
MOST_TICKS = 8


@dataclass(frozen=True)
class Line:
    x: Sequence[float]
    y: Sequence[float]
    colour: str
    band: tuple[Sequence[float], Sequence[float]] | None = None
    marked: bool = True


@dataclass(frozen=True)
class Bar:
    figure: Estimate
    colour: str
    label: str  # after the bar, on one line or two


def draw_bars(axes: Axes, rows: Mapping[str, Bar]) -> None:
    """A whisker is the 95% interval. A figure that is too noisy has none, and is pale."""
    ends = {}
    for place, (name, bar) in enumerate(rows.items()):
        figure = bar.figure
        axes.barh(place, figure.value, 0.62, color=bar.colour, alpha=0.3 if figure.noise else None)
        ends[name] = figure.value if figure.noise else figure.high
        if figure.error and not figure.noise:
            axes.plot([figure.low, figure.high], [place, place], color=WHISKER, linewidth=1.2, marker="|")
    _name_rows(axes, ends, [bar.label for bar in rows.values()])


def bars_height(rows: Mapping[str, Bar]) -> float:
    return (0.48 if any("\n" in bar.label for bar in rows.values()) else 0.36) * len(rows)


def bars(rows: Mapping[str, Bar]) -> str:
    with canvas(0.15 + bars_height(rows)) as figure:
        draw_bars(figure.subplots(), rows)
        return to_svg(figure)


def stacks(
    rows: Mapping[str, Mapping[str, float]], colours: Mapping[str, str], write: Write, floor: float | None = None
) -> str:
    """Each row's parts end to end, with their total. `floor` is a dashed line across them."""
    with canvas(0.15 + 0.36 * len(rows)) as figure:
        axes, ends = figure.subplots(), [0.0] * len(rows)
        for part, colour in colours.items():
            widths = [parts.get(part, 0) for parts in rows.values()]
            axes.barh(range(len(rows)), widths, 0.68, ends, color=colour)
            ends = [end + width for end, width in zip(ends, widths, strict=True)]
        if floor:
            axes.axvline(floor, color=INK, linestyle=DASHES, linewidth=1.3)
        _name_rows(axes, dict(zip(rows, ends, strict=True)), list(map(write, ends)), floor or 0)
        return to_svg(figure)


def lines(
    series: Sequence[Line],
    label: str,
    write: Write = compact,
    *,
    ticks: Sequence[str] | None = None,
    level: float | None = None,
    speeds: bool = False,
    from_zero: bool = False,
) -> str:
    """With `ticks`, x counts them from 0. `speeds` start at zero, or are logarithmic if they span more than tenfold.

    `from_zero` is for accuracy against time.
    """
    with canvas(2.9) as figure:
        axes, values = figure.subplots(), [y for line in series for y in line.y]
        for line in series:
            if line.band:
                axes.fill_between(line.x, *line.band, color=line.colour, alpha=0.22, linewidth=0)
            axes.plot(line.x, line.y, color=line.colour, marker="o" if line.marked and len(line.x) <= 30 else "")
        if from_zero:  # a narrow axis would make a wide gap of a small one
            axes.update_datalim([(0, max(0, min(min(values), max(values) - 0.2)))])
            axes.autoscale_view()
        if level is not None:
            axes.axhline(level, color=INK, linestyle=DASHES, linewidth=1)
        decades = math.log10(max(values) / min(values)) if speeds and min(values) > 0 else 0
        if decades > 1:
            axes.set_yscale("log")
            axes.margins(y=0.15)
        else:
            axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axes.set_ylim((0, 1.1 * max(*values, level or 0)) if speeds else axes.get_ylim())
        label_ticks(axes.yaxis, write, decades if decades > 1 else None)
        if ticks:
            most = MOST_TICKS if max(map(len, ticks)) < 5 else MOST_TICKS // 2
            shown = range(len(ticks))[:: -math.ceil(len(ticks) / most)]
            axes.set_xticks(shown, [short(ticks[place], 12) for place in shown])
            axes.set_xlim(-0.35, len(ticks) - 0.65)
        else:
            whole = all(float(x).is_integer() for line in series for x in line.x)
            axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole))
            label_ticks(axes.xaxis, compact)
            axes.set_xlim(left=0 if from_zero else None)
        axes.set_xlabel(short(label, 48))
        axes.grid(axis="y")
        return to_svg(figure)


def ranges(rows: Mapping[str, Sequence[Estimate]], colour: str, hollow: Container[str] = ()) -> str:
    """Ratios on a logarithmic axis: a dot at each row's mean, and a line that covers all of their intervals."""
    is_wordy = max(map(len, rows)) > 24  # then each name stands above its row
    with canvas(0.55 + (0.44 if is_wordy else 0.22) * len(rows)) as figure:
        axes, places = figure.subplots(), range(len(rows))
        lows = [min(ratio.low for ratio in ratios) for ratios in rows.values()]
        highs = [max(ratio.high for ratio in ratios) for ratios in rows.values()]
        middles = [mean_of(ratios).value for ratios in rows.values()]
        axes.hlines(places, lows, highs, color=colour, alpha=0.4, linewidth=4)
        faces = ["none" if name in hollow else colour for name in rows]
        axes.scatter(middles, places, 48, facecolors=faces, edgecolors=colour, linewidths=1.4, zorder=3)
        axes.axvline(1, color=INK, linestyle=DASHES, linewidth=1)
        low, high = min(*lows, 1), max(*highs, 1)
        margin = max((high / low) ** 0.04, 1.01)
        low, high = low / margin, high * margin
        axes.set(xscale="log", xlim=(low, high), ylim=(len(rows) - 0.5, -0.8))
        axes.set_yticks([] if is_wordy else places, [] if is_wordy else [short(name, 24) for name in rows])
        for place, name in enumerate(rows if is_wordy else ()):
            axes.plot([1, lows[place]], [place, place], color=colour, linewidth=1)
            axes.annotate(short(name, 44), (0.06, place - 0.22), xycoords=axes.get_yaxis_transform())
        axes.tick_params(axis="x", labeltop=len(rows) > 15)
        label_ticks(axes.xaxis, lambda value: f"{value:g}x", 1.4 * math.log10(high / low))
        axes.grid(axis="x")
        return to_svg(figure)


def _name_rows(axes: Axes, ends: Mapping[str, float], labels: Sequence[str], floor: float = 0) -> None:
    """Each bar's name before it, and its value after it."""
    axes.set_yticks(range(len(ends)), list(map(short, ends)))
    axes.set(xticks=[], xlim=(0, 1.02 * max(*ends.values(), floor) or 1), ylim=(len(ends) - 0.5, -0.5))
    for place, (end, label) in enumerate(zip(ends.values(), labels, strict=True)):
        axes.annotate(label, (max(end, floor), place), (6, 0), textcoords="offset points", va="center", linespacing=1.1)
