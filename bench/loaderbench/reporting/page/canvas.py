"""Matplotlib figures as small SVG whose text stays text, in colours that suit light and dark backgrounds."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, cycle
from typing import Any

from matplotlib import style
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from loaderbench.markdown import one_line
from loaderbench.results.manifest import COPY, FFCV, OURS, REPLAY, STOCK

WIDTH = 4.6  # inches: at about a pixel a point, it fills a phone's screen
GREY, BLUE, ORANGE, GREEN, PURPLE, RED = "#8b949e", "#2f81f7", "#e8830c", "#2ba36b", "#a371f7", "#e5534b"
INK = "#76808b"  # a contrast of 4 or more on both white and near-black
WHISKER = "#57606a"
LOADER_COLOURS = {STOCK: GREY, OURS: BLUE, FFCV: ORANGE, REPLAY: GREEN, COPY: GREEN}
SPARE_COLOURS = (PURPLE, RED, "#1fb2c4", "#c9a400", "#db61a2", "#9a6b45")
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "loaderbench",
    "text.parse_math": False,
    "font.size": 11,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color", "grid.color"), INK),
    **{f"axes.spines.{side}": False for side in ("top", "right", "left", "bottom")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    "grid.alpha": 0.22,
    "axes.axisbelow": True,
    "lines.linewidth": 2,
    "lines.markersize": 4.5,
}


@contextmanager
def canvas(height: float, width: float = WIDTH) -> Iterator[Figure]:
    """Call `to_svg` inside. The user's own matplotlib settings do not apply."""
    with style.context(["default", STYLE]), warnings.catch_warnings():  # type: ignore[list-item]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw the text
        yield Figure(figsize=(width, height), layout="constrained")


def to_svg(figure: Figure) -> str:
    text = io.StringIO()
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(text, format="svg", transparent=True, metadata=metadata)
    svg = text.getvalue()
    # The groups' ids would repeat within a page, and a fixed font is seldom installed.
    svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
    svg = re.sub(r"""(<text style="[^"]*)font-family: [^;"]*""", r"\1font-family: sans-serif", svg)
    svg = re.sub(r"<[^>]*>", lambda tag: re.sub(r"(\.\d\d)\d+", r"\1", " ".join(tag[0].split())), svg)
    return re.sub(r">\s+<", "><", svg).strip()


def colours(names: Iterable[str]) -> dict[str, str]:
    """The usual loaders keep their colour on every page."""
    wanted = list(dict.fromkeys(names))
    free = [colour for colour in (BLUE, ORANGE, GREEN, GREY) if colour not in map(LOADER_COLOURS.get, wanted)]
    spare = cycle(chain(SPARE_COLOURS, free) if LOADER_COLOURS.keys() & wanted else chain(free[:3], SPARE_COLOURS))
    return {name: LOADER_COLOURS.get(name) or next(spare) for name in wanted}


def short(name: str, most: int = 22) -> str:
    text = one_line(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def compact(value: float) -> str:
    size, suffix = next(((s, u) for s, u in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if abs(value) >= s), (1, ""))
    return f"{value / size:.4g}{suffix}"


def label_ticks(axis: Axis, write: Any, decades: float | None = None) -> None:
    """`decades` is the span of a logarithmic axis."""
    if decades is not None:
        axis.set_major_locator(LogLocator(subs=(1,) if decades > 2.2 else (1, 2, 5), numticks=12))
        axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: write(value)))
