"""What the style sheet cannot work out: the width that a table needs, and which cells are warnings."""

import re

from loaderbench.markdown import Table, shown_columns
from loaderbench.reporting.tables.cells import NOISY
from loaderbench.reporting.tables.goals import NOT_MEASURED, SHORT

ROOMS = (300, 480, 640, 760, 860, 1000, 1160, 100_000)  # pixels; the page is never as wide as the last
CHARACTER, SMALL_CHARACTER = 9, 7.5  # pixels, in the widest usual font
PADDING, LEAST_LABEL, LABEL = 20, 60, 110
TONES = {"missed": "bad", "failed": "bad", "met": "clear", SHORT: "unsure", NOT_MEASURED: "unsure"}


def room(table: Table) -> int:
    """The narrowest of the rooms in which all of the columns fit side by side."""
    needed = sum(_width(table, index) for index in shown_columns(table))
    return next((each for each in ROOMS if needed <= each), ROOMS[-1])


def figure_and_interval(cell: str) -> tuple[str, str]:
    """The second part is set smaller."""
    figure, *rest = re.split(r" (?=[(±])", cell, maxsplit=1)
    return figure, "".join(rest)


def tone(cell: str) -> str:
    return "unsure" if NOISY in cell or "too close" in cell or "incomplete" in cell else TONES.get(cell, "")


def _width(table: Table, index: int) -> float:
    """Lines break at spaces, but not inside an interval, which stands below its figure. A label breaks anywhere."""
    parts = [figure_and_interval(row[index]) for row in table.rows if index >= table.labels]
    words = [*table.header[index].split(), *(word for figure, _ in parts for word in figure.split())]
    widths = [CHARACTER * len(word) for word in words] + [SMALL_CHARACTER * len(rest) for _, rest in parts]
    if index < table.labels:
        longest = max(len(row[index]) for row in table.rows)
        widths += [LEAST_LABEL, min(CHARACTER * longest, LABEL)]
    return PADDING + max(widths, default=0)
