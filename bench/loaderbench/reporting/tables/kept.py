"""The tables that show first and later epochs apart, where a loader keeps something between them."""

from collections.abc import Sequence
from statistics import median

from loaderbench.markdown import Table, table_of
from loaderbench.reporting.answers.profiles import epoch_seconds
from loaderbench.reporting.rows import CaseRows, Row
from loaderbench.reporting.tables import cells
from loaderbench.results.manifest import STOCK

LEGEND = (
    "Where a loader keeps pixels or checkpoints, its speed is that of later epochs. Its first epoch includes filling "
    "its store, in memory or on disk. Peak memory counts all processes, and each shared page once; mapped files are "
    "pages that the system can take back. Memory for the cache is the peak beyond that with the cache off, or the "
    "cache's own size if that is larger."
)


def epoch_table(comparisons: Sequence[CaseRows]) -> Table:
    """Speeds alone."""
    rows = [
        {
            "Case": row.case,
            "Loader": row.loader,
            "Keeps": ", ".join(row.kept) or "nothing",
            "Later / stock": cells.estimate(item.estimate(row.loader, STOCK)),
            "Cache off": cells.speed(row, "uncached"),
            "First epoch": cells.speed(row, "first_epoch" if row.readings("first_epoch") else "alone"),
            "Later epochs": cells.speed(row, "alone"),
            "Peak memory": cells.megabytes(row.figure("peak_memory_bytes")),
            "Mapped files": cells.megabytes(row.figure("mapped_bytes")),
            "For the cache": cells.megabytes(row.figure("cache_memory_bytes")),
            "Budget": cells.megabytes(row.figure("cache_budget_bytes")),
        }
        for item in comparisons
        if any(row.readings("first_epoch") for row in item.rows.values())
        for row in item.loaders.values()
        if row.cases
    ]
    return table_of(rows, labels=3)


def training_table(comparisons: Sequence[CaseRows]) -> Table:
    """Seconds of training, without evaluation."""
    rows = [
        {
            "Loader": row.loader,
            "Keeps": ", ".join(row.kept) or "nothing",
            "Whole run / stock": cells.estimate(item.estimate(row.loader, STOCK, "whole_run")),
            "Preparation": cells.duration(row, "preparation_seconds"),
        }
        | {title: cells.marked(cells.seconds(seconds), row.epochs_noise) for title, seconds in _seconds(row).items()}
        for item in comparisons
        if any(row.kept and row.trainings for row in item.rows.values())
        for row in item.rows.values()
        if row.trainings
    ]
    return table_of(rows, labels=2)


def _seconds(row: Row) -> dict[str, float | None]:
    trainings, speed = row.timed_trainings, row.figure("whole_run")
    return {
        "First epoch of training": median(training.epochs[0].seconds for training in trainings),
        "A later epoch": epoch_seconds(row) if len(trainings[0].epochs) > 1 else None,
        "Whole run": trainings[0].images * len(trainings[0].epochs) / speed if speed else None,
    }
