"""The names of splits, and their usual spellings."""

import re
from collections.abc import Collection

SPLITS = ("train", "val", "test")
_SPELLINGS = {
    "train": ("train", "training", "trn"),
    "val": ("val", "valid", "validation", "validate", "dev", "eval", "evaluation"),
    "test": ("test", "testing", "tst"),
}
_SPLIT_OF = {spelling: split for split, spellings in _SPELLINGS.items() for spelling in spellings}
_FILLER = re.compile(r"^(seg|images?)[ _-]|[ _-]?(set|data|images|imgs|split|labels|\d{4})$")


def split_named(name: str) -> str | None:
    """The split that a name such as `Training`, `valid`, `test_set` or `val2017` stands for."""
    return _SPLIT_OF.get(_FILLER.sub("", name.strip().lower()))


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
    cure = "Add one" if split == "train" else "Add one, or hold samples out with torch.utils.data.random_split"
    raise ValueError(f"{source} has no {split} split, only {', '.join(present)}. {cure}.")
