"""A training loader that repeats its order."""

from collections.abc import Iterator

from loaderbench.diagnosis.chance import ALPHA, agreement
from loaderbench.diagnosis.fields import digest
from loaderbench.diagnosis.finding import Finding
from loaderbench.diagnosis.sample_statistics import Survey, survey
from loaderbench.diagnosis.split import Split

_COMPARED = 2_000


def check_reshuffling(train: Split) -> Iterator[Finding]:
    if train.feed.one_shot or (train.fed.complete and train.fed.batches == 1):  # within one batch, order is nothing
        return
    if train.order is not None and (again := train.feed.order(_COMPARED)) is not None:
        one, other = train.order.indices[:_COMPARED].tolist(), again.indices[:_COMPARED].tolist()
        count = len(one) if _repeats(one, other) else 0
    else:
        second = survey(train.feed.batches(), train.fields, train.seconds / 2, _COMPARED)
        train.feed.one_shot = not second.batches
        count = min(len(train.fed), len(second)) if _same_samples(train.fed, second) else 0
    if count:
        yield Finding(
            "same-order",
            f"Two epochs began with the same {count:,} samples in the same order.",
            "Pass shuffle=True (OrderOption.RANDOM in FFCV). Seed a sampler once, or with the epoch, not at each pass.",
            {"samples": count},
        )


def _repeats(one: list[int], other: list[int]) -> bool:
    share, chance = agreement(one, other)
    return share == 1 and chance < ALPHA


def _same_samples(first: Survey, second: Survey) -> bool:
    """By the inputs, or else by the targets, which augmentation leaves alone."""
    if _repeats(first.digests, second.digests):
        return True
    if first.targets is None or second.targets is None:
        return False
    places = {key: place for place, key in enumerate(first.digests) if first.distinctive[place]}
    moved = sum(places.get(key, place) != place for place, key in enumerate(second.digests))
    one, other = (list(map(digest, each[:_COMPARED])) for each in (first.targets, second.targets))
    if moved > 0.1 * len(second) or not _repeats(one, other):
        return False
    # A balanced sampler deals the classes in a fixed cycle, whichever samples it takes.
    return not any(one[period:] == one[:-period] for period in range(1, len(one) // 2 + 1))
