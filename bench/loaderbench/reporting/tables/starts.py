"""Cold and warm starts. Each is set only beside the same kind of start of the other loaders."""

from collections.abc import Sequence
from typing import Final

from loaderbench.markdown import Table, table_of
from loaderbench.reporting.rows import CaseRows
from loaderbench.reporting.tables import cells
from loaderbench.results.manifest import STOCK, Measure

COLD: Final = "cold_start_seconds"
WARM: Final = "warm_start_seconds"
STARTS: dict[Measure, str] = {COLD: "Cold start", WARM: "Warm start"}


def has_both_starts(comparison: CaseRows) -> bool:
    """Whether both were timed for every loader that ran."""
    rows = [row for row in comparison.loaders.values() if row.cases]
    return bool(rows) and all(row.figure(measure) for row in rows for measure in STARTS)


def start_table(comparisons: Sequence[CaseRows]) -> Table:
    rows = [
        {"Case": row.case, "Loader": name}
        | {title: cells.duration(row, measure) for measure, title in STARTS.items()}
        | {
            f"{title} / stock's": cells.estimate(item.estimate(name, STOCK, measure))
            for measure, title in STARTS.items()
        }
        for item in comparisons
        for name, row in item.loaders.items()
        if any(row.figure(measure) for measure in STARTS)
    ]
    return table_of(rows, labels=2)
