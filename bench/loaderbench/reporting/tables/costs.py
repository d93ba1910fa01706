"""What a loader costs beside its steady speed: workers, preparation, its file and memory."""

from collections.abc import Sequence

from loaderbench.markdown import EMPTY
from loaderbench.reporting.rows import CaseRows, Row, every_row
from loaderbench.reporting.tables import cells
from loaderbench.reporting.tables.starts import COLD
from loaderbench.results.manifest import STOCK


def is_weighed(comparison: CaseRows) -> bool:
    """Whether start-up or memory was measured. The many brief cases of a grid have neither."""
    measures = ("first_batch_seconds", COLD, "peak_memory_bytes")
    return any(row.figure(measure) for row in comparison.rows.values() for measure in measures)


def own_preparation(row: Row, everything: Sequence[CaseRows]) -> float:
    """Nothing for the files that stock reads, whichever loader was timed writing them."""
    size = row.figure("file_bytes")
    stock = (other for other in every_row(everything) if other.loader == STOCK)
    if size and any(other.figure("file_bytes") == size for other in stock):
        return 0
    return row.figure("preparation_seconds") or 0


def cost_cells(row: Row, everything: Sequence[CaseRows]) -> dict[str, str]:
    """By column name."""
    preparation = cells.duration(row, "preparation_seconds")
    is_own = bool(own_preparation(row, everything))
    return {
        "Workers alone": cells.workers(row, "alone"),
        "Workers in training": cells.workers(row, "training"),
        "First batch, as found": EMPTY if row.figure(COLD) else cells.duration(row, "first_batch_seconds"),
        "Preparation": preparation if is_own else EMPTY,
        "Writing stock's folder": EMPTY if is_own else preparation,
        "File": cells.megabytes(row.figure("file_bytes")),
        "Peak memory": cells.megabytes(row.figure("peak_memory_bytes")),
        "Data": cells.megabytes(row.figure("data_bytes")),
        "Memory beyond data": cells.megabytes(row.figure("extra_memory_bytes")),
    }
