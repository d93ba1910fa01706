"""An epoch's time in parts, and after how many epochs a loader has earned back its start-up."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from loaderbench.reporting.answers.ranking import clearly_faster, main_measure, rank
from loaderbench.reporting.rows import CaseRows, Row
from loaderbench.results.manifest import REPLAY, STOCK

PARTS = {"step": "Step", "data": "Waiting for data", "transfer": "Transfer", "other ranks": "Other ranks"}
REST = "Handlers and engine"
OUTSIDE_EPOCHS = ("start-up", "evaluation")
NOTICEABLE_START = 0.5  # seconds beyond the alternative's
UNPACKED_CASE, PACKED_CASES = "folder", ("packed", "raw")


def epoch_seconds(row: Row) -> float | None:
    """At the speed that the tables give: in training if the row trains, else alone."""
    if row.trainings:
        sizes, speed = [training.images for training in row.trainings.values()], row.figure("training")
    else:
        sizes, speed = [case.epoch_images for case in row.cases.values() if case.epoch_images], row.figure("alone")
    return median(sizes) / speed if sizes and speed else None


def replay_floor(comparison: CaseRows) -> float | None:
    """An epoch on cached batches."""
    sizes = [training.images for row in comparison.rows.values() for training in row.trainings.values()]
    if comparison.replay_speed:
        return median(sizes) / comparison.replay_speed
    return epoch_seconds(comparison.rows[REPLAY]) if REPLAY in comparison.rows else None


def epoch_parts(row: Row) -> dict[str, float]:
    return _parts(row, [training.profile for training in row.timed_trainings])


def rank_parts(row: Row) -> list[dict[str, float]]:
    """Empty on one rank."""
    runs = [training.rank_profiles for training in row.timed_trainings if training.rank_profiles]
    return [parts for profiles in zip(*runs, strict=False) if (parts := _parts(row, profiles))]


def stragglers(row: Row) -> Counter[int]:
    """In how many rounds each rank was the one that the others waited for."""
    return Counter(training.straggler for training in row.timed_trainings if training.straggler is not None)


def straggler_sentence(row: Row) -> str:
    counts, ranks = stragglers(row), rank_parts(row)
    if not counts or len(ranks) < 2 or row.epochs_noise:
        return ""
    (rank, rounds), waits = counts.most_common(1)[0], [parts[PARTS["other ranks"]] for parts in ranks]
    if rounds < counts.total():
        return f"The straggler changes from round to round: rank {rank} in {rounds} of {counts.total()}."
    lost = (max(waits) - waits[rank]) / sum(ranks[rank].values())
    if lost < 0.02:
        return f"Rank {rank} is the straggler, by under 2% of an epoch: the ranks are in balance."
    others = [parts for index, parts in enumerate(ranks) if index != rank]
    cause = max(ranks[rank], key=lambda name: ranks[rank][name] - median(parts[name] for parts in others))
    return f"Rank {rank} is the straggler: others wait for it up to {lost:.0%} of an epoch. Its excess is in: {cause}."


def _parts(row: Row, profiles: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """The profile's shares of one epoch, so that the parts add up to the speed in the tables."""
    sums = dict.fromkeys([*PARTS.values(), REST], 0.0)
    for bucket, seconds in (item for profile in profiles for item in profile.items()):
        sums[PARTS.get(bucket, REST)] += 0 if bucket in OUTSIDE_EPOCHS else seconds
    total, epoch = sum(sums.values()), epoch_seconds(row)
    return {name: epoch * seconds / total for name, seconds in sums.items()} if total and epoch else {}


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


def is_weighed(comparison: CaseRows) -> bool:
    """Whether start-up or memory was measured. The many brief cases of a grid have neither."""
    return any(row.figure("first_batch_seconds") or row.figure("peak_memory_bytes") for row in comparison.rows.values())


def break_evens(comparison: CaseRows, everything: Sequence[CaseRows]) -> Iterator[BreakEven]:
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


def _unpacked(row: Row, comparison: CaseRows, everything: Sequence[CaseRows]) -> dict[str, Row]:
    """Whether to pack at all: the same loader on a folder of the same photos."""
    for other in everything if comparison.case in PACKED_CASES else ():
        rival = other.rows.get(row.loader)
        if other.case == UNPACKED_CASE and other.machine == comparison.machine and rival and rival.cases:
            same = rival.record.data_fingerprint == row.record.data_fingerprint
            if same and set(rival.notes) <= set(row.notes):  # a further note says that it cannot read a folder
                return {f"{row.loader} on a folder": rival}
    return {}
