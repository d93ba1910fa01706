"""An epoch's time in parts, and on each rank."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import median

from loaderbench.reporting.rows import CaseRows, Row
from loaderbench.results.manifest import REPLAY

PARTS = {"step": "Step", "data": "Waiting for data", "transfer": "Transfer", "other ranks": "Other ranks"}
REST = "Handlers and engine"
OUTSIDE_EPOCHS = ("start-up", "evaluation")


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
