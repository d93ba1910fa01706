"""After how many epochs a loader has earned back what it spends before its first batch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from loaderbench.reporting.answers.profiles import epoch_seconds
from loaderbench.reporting.answers.ranking import clearly_faster, main_measure, rank
from loaderbench.reporting.rows import Comparison, Row
from loaderbench.results.manifest import STOCK

NOTICEABLE_START = 0.5  # seconds beyond the alternative's
UNPACKED_CASE, PACKED_CASES = "folder", ("packed", "raw")


@dataclass(frozen=True)
class BreakEven:
    row: Row
    step: str
    cost: float
    versus: str
    saving: float  # seconds an epoch
    clear: bool  # the two speeds differ by more than the noise

    @property
    def epochs(self) -> float:
        return self.cost / self.saving if self.saving > 0 else math.inf


def is_weighed(comparison: Comparison) -> bool:
    """Whether start-up or memory was measured. The many brief cases of a grid have neither."""
    return any(row.figure("first_batch_seconds") or row.figure("peak_memory_bytes") for row in comparison.rows.values())


def break_evens(comparison: Comparison, everything: Sequence[Comparison]) -> Iterator[BreakEven]:
    """Each step's cost over the time saved an epoch. What an alternative prepares is not credited."""
    measure = main_measure(comparison)
    loaders = list(rank(comparison, measure).speeds)
    for row in (row for name, row in comparison.rows.items() if name in loaders and name != STOCK):
        others = [comparison.rows[name] for name in loaders if name != row.loader]
        unprepared = [other for other in others if not other.figure("preparation_seconds")]
        rivals = {other.loader: other for other in [*(o for o in others if o.loader == STOCK), *unprepared[:1]]}
        rivals = (rivals or {other.loader: other for other in others[:1]}) | _unpacked(row, comparison, everything)
        for name, rival in rivals.items():
            own, theirs = epoch_seconds(row), epoch_seconds(rival)
            if own is None or theirs is None:
                continue
            clear = clearly_faster(row, rival, measure) or clearly_faster(rival, row, measure)
            if preparation := row.figure("preparation_seconds"):
                yield BreakEven(row, "preparing, once", preparation, name, theirs - own, clear)
            starts = row.figure("first_batch_seconds"), rival.figure("first_batch_seconds")
            if starts[0] is not None and starts[1] is not None and starts[0] - starts[1] > NOTICEABLE_START:
                yield BreakEven(row, "starting, each run", starts[0] - starts[1], name, theirs - own, clear)


def _unpacked(row: Row, comparison: Comparison, everything: Sequence[Comparison]) -> dict[str, Row]:
    """Whether to pack at all: the same loader on a folder of the same photos."""
    for other in everything if comparison.case in PACKED_CASES else ():
        rival = other.rows.get(row.loader)
        if other.case == UNPACKED_CASE and other.machine == comparison.machine and rival and rival.cases:
            same = rival.record.data_fingerprint == row.record.data_fingerprint
            if same and set(rival.notes) <= set(row.notes):  # a further note says that it cannot read a folder
                return {f"{row.loader} on a folder": rival}
    return {}
