"""After how many epochs a loader has earned back what it spends first. The chart and the table share each timeline."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from loaderbench.markdown import EMPTY, Table, table_of
from loaderbench.reporting.answers.profiles import epoch_seconds
from loaderbench.reporting.answers.ranking import main_measure
from loaderbench.reporting.estimate import TOO_NOISY, Estimate
from loaderbench.reporting.rows import CaseRows, Row, compare
from loaderbench.reporting.tables import cells
from loaderbench.reporting.tables.costs import is_weighed, own_preparation
from loaderbench.reporting.tables.starts import COLD, WARM, has_both_starts
from loaderbench.results.manifest import OURS, STOCK

LEGEND = (
    "A loader breaks even when it has saved, in training or else alone, what it spent beyond the other before its "
    "steady epochs. A first run pays for preparation and a cold start; a later run for a warm start, and for a store "
    "that is not a file. Starts count only where every loader's were timed both ways. The folder of JPEGs that stock "
    "reads is where every user begins, so no loader is charged for it."
)
NOTICEABLE = 0.05  # seconds
UNPACKED_CASE, PACKED_CASES = "folder", ("packed", "raw")


@dataclass(frozen=True)
class Timeline:
    """What a loader's run takes, in seconds."""

    name: str
    row: Row
    first_run: float  # before the first epoch
    later_run: float
    first_epoch: float
    epoch: float
    doubt: float = 0  # half of the 95% interval of `first_run`, as a share of it
    noise: str = ""  # why that is too noisy to tell

    def after(self, epochs: float) -> float:
        """Of a first run."""
        return self.first_run + min(epochs, 1) * self.first_epoch + max(epochs - 1, 0) * self.epoch


@dataclass(frozen=True)
class BreakEven:
    own: Timeline
    rival: Timeline
    ratio: Estimate  # of their steady speeds

    @property
    def cost(self) -> float:
        return self.own.first_run - self.rival.first_run

    @property
    def later_cost(self) -> float:
        return self.own.later_run - self.rival.later_run

    @property
    def noise(self) -> str:
        return self.ratio.noise or self.own.noise or self.rival.noise

    @property
    def saving(self) -> float:
        return self.rival.epoch - self.own.epoch

    def epochs(self, cost: float, change: float = 0) -> float:
        """Where the two timelines cross for good, if each epoch saves `change` seconds more."""
        first = self.rival.first_epoch - self.own.first_epoch + change
        if self.saving + change <= 0:
            return math.inf
        if cost > first:
            return 1 + (cost - first) / (self.saving + change)
        return cost / first if cost > 0 else 0

    def text(self, is_later: bool = False) -> str:
        """With the range that the intervals of the cost and of the speeds' ratio allow."""
        if self.noise:
            return TOO_NOISY
        if not self.ratio.above(1):
            return "never" if self.ratio.below(1) else "no clear saving"
        cost = self.later_cost if is_later else self.cost
        if not self.epochs(cost):
            return "at once"
        doubt = math.hypot(*(t.doubt * (t.later_run if is_later else t.first_run) for t in (self.own, self.rival)))
        more, less = (self.own.epoch * (1 - self.ratio.value / end) for end in (self.ratio.high, self.ratio.low))
        found = self.epochs(cost), self.epochs(cost - doubt, more), self.epochs(cost + doubt, less)
        middle, least, most = (float(f"{epochs:.2g}") for epochs in found)
        upper = "or more" if math.isinf(most) else f"to {cells.digits(most)}"
        return cells.counted(middle, "epoch") + f" ({cells.digits(least)} {upper})" * (least != most)


def timelines(comparison: CaseRows, everything: Sequence[CaseRows]) -> list[Timeline]:
    """The fastest first."""
    starts = has_both_starts(comparison)
    found = (_timeline(name, row, everything, starts) for name, row in comparison.loaders.items())
    return sorted(filter(None, found), key=lambda each: each.epoch)


def break_evens(comparison: CaseRows, everything: Sequence[CaseRows]) -> Iterator[BreakEven]:
    """Each loader that starts behind: against stock, against the fastest that prepares nothing, and on a folder."""
    found = timelines(comparison, everything) if is_weighed(comparison) else []
    for own in (each for each in found if each.name != STOCK):
        others = [each for each in found if each is not own]
        unprepared = [each for each in others if not own_preparation(each.row, everything)]
        rivals = [*(each for each in others if each.name == STOCK), *unprepared[:1]] or others[:1]
        for rival in {each.name: each for each in (*rivals, *_unpacked(own, comparison, everything))}.values():
            ratio = compare(own.row, rival.row, main_measure(comparison))
            filling = (own.first_epoch - own.epoch) - (rival.first_epoch - rival.epoch)
            if ratio and max(own.first_run - rival.first_run, own.later_run - rival.later_run, filling) > NOTICEABLE:
                pair = BreakEven(own, rival, ratio)
                if pair.epochs(pair.cost) or pair.epochs(pair.later_cost):
                    yield pair


def break_even_table(comparisons: Sequence[CaseRows], everything: Sequence[CaseRows]) -> Table:
    rows = [
        {
            "Run": each.own.row.name,
            "Against": each.rival.name,
            "First run breaks even after": each.text(),
            "Spends more, first run": cells.seconds(each.cost) if each.cost > 0 else EMPTY,
            "Saves an epoch": cells.seconds(each.saving) if each.ratio.above(1) else EMPTY,
            "Later runs break even after": each.text(is_later=True) if each.later_cost > NOTICEABLE else EMPTY,
            "Spends more, later runs": cells.seconds(each.later_cost) if each.later_cost > NOTICEABLE else EMPTY,
        }
        for item in comparisons
        for each in break_evens(item, everything)
    ]
    return table_of(rows, labels=2)


def _timeline(name: str, row: Row, everything: Sequence[CaseRows], starts: bool) -> Timeline | None:
    epoch = epoch_seconds(row)
    if epoch is None:
        return None
    preparation = own_preparation(row, everything)
    cold, warm = ((row.figure(measure) or 0) * starts for measure in (COLD, WARM))
    is_in_memory = bool(row.kept) and not row.figure("file_bytes")
    charged = {"preparation_seconds": preparation, COLD: cold}
    found = [each for measure, seconds in charged.items() if seconds and (each := row.estimate(measure))]
    return Timeline(
        name,
        row,
        first_run=preparation + cold,
        later_run=preparation * is_in_memory + warm,
        first_epoch=_first_epoch(row, epoch),
        epoch=epoch,
        doubt=max(map(cells.half_width, found), default=0),
        noise=next((each.noise for each in found if each.noise), ""),
    )


def _first_epoch(row: Row, epoch: float) -> float:
    """The tensorized loader fills its cache then. A peer fills its store in its preparation."""
    if row.loader != OURS or not row.kept:
        return epoch
    if row.trainings:
        return median(training.epochs[0].seconds for training in row.timed_trainings)
    later, first = row.figure("alone"), row.figure("first_epoch")
    return epoch * later / first if later and first else epoch


def _unpacked(own: Timeline, comparison: CaseRows, everything: Sequence[CaseRows]) -> Iterator[Timeline]:
    """Whether to pack at all: the same loader on a folder of the same photos."""
    for other in everything if comparison.case in PACKED_CASES and not has_both_starts(comparison) else ():
        row = other.rows.get(own.name)
        if other.case == UNPACKED_CASE and other.machine == comparison.machine and row and row.cases:
            same = row.record.data_fingerprint == own.row.record.data_fingerprint
            reads_it = set(row.notes) <= set(own.row.notes)  # a further note says that it cannot read a folder
            if same and reads_it and (found := _timeline(f"{own.name} on a folder", row, everything, starts=False)):
                yield found
