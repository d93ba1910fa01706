"""Speed by worker count. Its best point is the loader's one speed, so that a sweep never contradicts an answer."""

from collections.abc import Sequence

from loaderbench.markdown import EMPTY, Block, Table
from loaderbench.reporting.rows import CaseRows, Row
from loaderbench.reporting.tables import cells
from loaderbench.results.manifest import REPLAY, Measure

LEGEND = (
    "Worker counts are tried in short windows, which only choose the best. Each loader's windows are scaled so that "
    "its best is the speed that was then measured in full."
)
FEWEST_SWEPT = 4  # worker counts, for a table of them
ROUGH = 1.25  # the factor between the best window and the full measurement, beyond which the sweep says so


def sweep(comparison: CaseRows, row: Row, measure: Measure) -> dict[int, float]:
    """By worker count: speed alone, or the share of replay's in training. One point if only one count was timed."""
    measured = _measured(comparison, row, measure)
    windows = row.sweep(measure) or dict.fromkeys(row.workers(measure), 1.0)
    if not measured or not any(windows.values()):
        return {}
    return {count: measured * value / max(windows.values()) for count, value in windows.items()}


def sweep_note(comparison: CaseRows, measure: Measure) -> str:
    """Which lines to trust less."""
    rough, single, noisy = [], [], []
    for name, row in comparison.loaders.items():
        if not (points := sweep(comparison, row, measure)):
            continue
        best = max(row.sweep(measure).values(), default=0) / max(points.values())
        rough += [name] if best and not 1 / ROUGH <= best <= ROUGH else []
        single += [name] if len(points) == 1 else []
        noisy += [name] if (found := row.estimate(measure)) and found.noise else []
    remarks = {
        "Timed at one worker count only": single,
        f"Rough, since the windows were over {ROUGH - 1:.0%} from the full measurement": rough,
        "Too noisy to tell": noisy,
    }
    return " ".join(f"{remark}: {cells.listed(names)}." for remark, names in remarks.items() if names)


def sweep_blocks(comparisons: Sequence[CaseRows]) -> list[Block]:
    """Where enough worker counts were tried to show how speed scales."""
    swept = [(row, at) for item in comparisons for row in item.loaders.values() if (at := sweep(item, row, "alone"))]
    if not any(len(at) >= FEWEST_SWEPT for _, at in swept):
        return []
    counts = sorted({count for _, at in swept for count in at})
    lines = [[row.case, row.loader, *(cells.digits(at[n]) if n in at else EMPTY for n in counts)] for row, at in swept]
    header = ["Case", "Loader", *(cells.counted(count, "worker") for count in counts)]
    return [f"Speed alone. {LEGEND}", Table(header, lines, 2)]


def _measured(comparison: CaseRows, row: Row, measure: Measure) -> float | None:
    return row.figure(measure) if measure == "alone" else comparison.ratio(row.loader, REPLAY, measure)
