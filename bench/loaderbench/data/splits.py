"""The names of splits, and their usual spellings."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

SPLITS = ("train", "val", "test")
_SPELLINGS = {
    "train": ("train", "training", "trn", "trainval"),
    "val": ("val", "valid", "validation", "validate", "dev", "eval", "evaluation"),
    "test": ("test", "testing", "tst"),
}
_SPLIT_OF = {spelling: split for split, spellings in _SPELLINGS.items() for spelling in spellings}
_FILLER = r"(?:seg|set|data|dataset|images?|imgs?|split|labels?|list|files|annotations?|metadata|\d+|[ _.-])*"
_SPLIT_NAME = re.compile(f"{_FILLER}({'|'.join(_SPLIT_OF)}){_FILLER}".replace(r"\d+", r"\d"))
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")


class Mention(NamedTuple):
    """A split's name inside a longer one, and the other words."""

    split: str
    rest: tuple[str, ...]


def split_named(name: str) -> str | None:
    """The split that a name such as `Training`, `valid`, `test_set`, `val_list` or `val2017` stands for."""
    match = _SPLIT_NAME.fullmatch(name.strip().lower())
    return _SPLIT_OF[match[1]] if match else None


def split_mentioned(name: str) -> Mention | None:
    """The one split that is a word of `name`, as in `cars_train`, but also in `freight_train`."""
    words = [word.lower() for word in _WORD.findall(name)]
    splits = [split for split in map(split_named, words) if split]
    if len(splits) != 1:
        return None
    return Mention(splits[0], tuple(word for word in words if not split_named(word)))


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """The split of each name that has one. `cars_train` counts only beside `cars_test`, `val` or the like."""
    mentions = {name: mention for name in names if (mention := split_mentioned(name))}
    plain = {name: split for name in mentions if (split := split_named(name))}
    partners: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for mention in mentions.values():
        partners[mention.rest].add(mention.split)
    return {
        name: mention.split
        for name, mention in mentions.items()
        if name in plain
        or len(partners[mention.rest]) > 1
        or (plain and mention.split not in plain.values() and len(mentions) == len(plain) + 1)
    }


def choose_split(wanted: str | None, present: Collection[str], source: object) -> str:
    """Which of the splits `present` to read. `val` and `test` stand for each other, and never for `train`."""
    if wanted is None:
        return next(split for split in SPLITS if split in present)
    split = split_named(wanted) if isinstance(wanted, str) else None
    if split is None:
        raise ValueError(f"split={wanted!r} is not a split. Use 'train', 'val' or 'test'.")
    for candidate in [split] if split == "train" else [split, "val", "test"]:
        if candidate in present:
            return candidate
    fix = "Add one" if split == "train" else "Add one, or hold samples out with torch.utils.data.random_split"
    raise ValueError(f"{source} has no {split} split, only {', '.join(present)}. {fix}.")


def refuse_unlabelled_validation(wanted: str | None, source: object) -> None:
    """For a test split without labels, which cannot stand for `val`."""
    if wanted is not None and split_named(wanted) == "val":
        raise ValueError(
            f"{source} has no val split, and its test images have no labels. Hold training samples out with "
            "torch.utils.data.random_split, or pass split='test' to predict."
        )
