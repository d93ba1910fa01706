"""What a page holds beyond the blocks of the Markdown, and which rows share a chart."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from loaderbench.markdown import Block
from loaderbench.reporting.page.canvas import colours
from loaderbench.reporting.rows import DEFAULT_CASE, CaseRows, Row
from loaderbench.reporting.tables import cells

MOST_SERIES = 8


@dataclass(frozen=True)
class Chart:
    """Titles and legends are HTML, so that they wrap on a narrow screen."""

    title: str
    subtitle: str
    svg: str
    legend: Mapping[str, str] = field(default_factory=dict)  # name -> colour
    note: str = ""
    level: str = ""  # what the dashed line is


@dataclass(frozen=True)
class Folded:
    """Blocks that stay closed until they are asked for."""

    summary: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Section:
    title: str
    intro: str
    charts: Sequence[Chart] = ()
    blocks: Sequence[Block | Folded] = ()
    terms: Mapping[str, str] = field(default_factory=dict)  # those that are first met here


@dataclass(frozen=True)
class Panel:
    title: str
    rows: Mapping[str, Row]  # by label, of those that were measured
    colours: Mapping[str, str]
    comparison: CaseRows | None = None  # None when the rows are of different experiments


def title_of(comparison: CaseRows) -> str:
    names = dict.fromkeys([comparison.experiment, comparison.case])
    return ", ".join(name for name in names if name != DEFAULT_CASE) or comparison.experiment


def noise_note(rows: Iterable[Row], measure: str) -> str:
    noisy = dict.fromkeys(row.loader for row in rows if (found := row.estimate(measure)) and found.noise)
    return f"Too noisy to tell: {cells.listed(list(noisy))}." if noisy else ""


def panels(comparisons: Sequence[CaseRows], palette: Mapping[str, str]) -> list[Panel]:
    """One for each comparison. Those of a single loader are pooled by machine, since one bar alone shows nothing."""
    found, lone = [], defaultdict(list)
    for item in comparisons:
        rows = {name: row for name, row in item.rows.items() if row.records}
        if len(rows) > 1:
            found.append(Panel(title_of(item), rows, palette, item))
        for row in rows.values() if len(rows) == 1 else ():
            lone[item.machine, item.unit, row.loader].append(item)
    for (_, _, loader), items in lone.items():
        for group in (items[start : start + MOST_SERIES] for start in range(0, len(items), MOST_SERIES)):
            if len(group) == 1:
                found.append(Panel(title_of(group[0]), {loader: group[0].rows[loader]}, palette, group[0]))
            else:
                rows = {title_of(item): item.rows[loader] for item in group}
                found.append(Panel(f"Experiments with {loader} only", rows, colours(rows)))
    return found
