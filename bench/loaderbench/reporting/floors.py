"""A suite's goals, applied to its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from loaderbench.reporting.rows import CaseRows, Row
from loaderbench.results.manifest import COPY, PEERS, Floor

MEASURE_NAMES = {
    "alone": "speed alone",
    "training": "training speed",
    "first_batch_seconds": "time to first batch",
    "preparation_seconds": "preparation time",
    "file_bytes": "file size",
    "peak_memory_bytes": "peak memory",
}


@dataclass(frozen=True)
class Outcome:
    row: Row
    ratio: float
    of_ceiling: float | None
    met: bool


def apply_floor(floor: Floor, comparisons: Sequence[CaseRows]) -> list[Outcome]:
    """One outcome for each selected row that has both figures, the worst first."""
    outcomes = []
    for comparison in comparisons:
        row, ratio = comparison.rows.get(floor.loader), comparison.ratio(floor.loader, floor.versus, floor.measure)
        if row is None or ratio is None or not _selects(floor, row):
            continue
        of_ceiling = comparison.ratio(floor.loader, COPY)
        met = (floor.at_least or 0) <= ratio <= (floor.at_most or ratio)
        at_ceiling = floor.or_ceiling is not None and (of_ceiling or 0) >= floor.or_ceiling
        outcomes.append(Outcome(row, ratio, of_ceiling, met or at_ceiling))
    return sorted(outcomes, key=lambda outcome: (outcome.met, outcome.ratio if floor.at_least else -outcome.ratio))


def describe_floor(floor: Floor) -> str:
    scope = [pattern for pattern in (floor.experiments, floor.cases, floor.tag) if pattern not in ("*", None)]
    scope += [f"except {floor.except_cases}"] if floor.except_cases else []
    bound = f"at least {floor.at_least:g}x" if floor.at_least else f"at most {floor.at_most:g}x"
    rival = "the best peer" if floor.versus == PEERS else floor.versus
    ceiling = f", or {floor.or_ceiling:.0%} of the copy ceiling" if floor.or_ceiling else ""
    where = f" ({', '.join(map(str, scope))})" if scope else ""
    return f"{floor.loader}{where}: {MEASURE_NAMES[floor.measure]} {bound} {rival}{ceiling}"


def _selects(floor: Floor, row: Row) -> bool:
    if floor.except_cases and fnmatchcase(row.case, floor.except_cases):
        return False
    tagged = floor.tag is None or floor.tag in row.tags
    return tagged and fnmatchcase(row.experiment, floor.experiments) and fnmatchcase(row.case, floor.cases)
