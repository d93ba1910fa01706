"""Stored samples that change when they are read, as cached tensors do under an in-place transform."""

import copy
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch.utils._pytree import tree_map

from loaderbench.diagnosis.fields import batch_digest
from loaderbench.diagnosis.finding import Finding
from loaderbench.diagnosis.loader_adapter import Feed
from loaderbench.diagnosis.rewiring import rewired, step_name
from loaderbench.diagnosis.snapshot import Snapshot, preserved
from loaderbench.diagnosis.speed.step_timing import Step
from loaderbench.randomness import borrowed_globals, seed_globals

_SAMPLES = 16
_REPEATED_SEED = 1
_REMEDY = (
    "Copy each sample before changing it (clone() a tensor, copy() an array or a PIL image), and leave out "
    "inplace=True."
)


def check_mutation(feed: Feed, snapshot: Snapshot, step: Step | None = None) -> Iterator[Finding]:
    """If transforms are at fault, `feed` hands them copies from now on, and the finding is `contained`."""
    if feed.one_shot or feed.ffcv is not None:
        return
    batches = _first_batches(feed)
    step = None if feed.indexed else step  # collation gives it a copy
    if not _changes_data(feed, batches, snapshot, step):
        return
    culprits: list[str] = []
    contained = False
    if feed.indexed:
        snapshot.restore()
        guarded = rewired(feed.dataset, partial(_OnCopies, in_place=culprits), targets=True)
        contained = not _changes_data(feed.but(dataset=guarded), batches, snapshot, None)
    if contained:
        feed.replace_dataset(rewired(feed.dataset, partial(_guard, culprits), targets=True))
    culprits = list(dict.fromkeys(culprits)) if contained else []
    suspects = "__getitem__ or collate_fn" if feed.indexed else "the loader or step" if step else "the loader"
    yield Finding(
        "modified-data",
        f"Reading {feed.name} changes the stored data, so each epoch starts from the last one's result: "
        f"{' and '.join(culprits) if culprits else suspects} works in place. The data is as it was before this check.",
        _REMEDY,
        {"loader": feed.name, "transforms": culprits, "contained": contained},
    )


def _first_batches(feed: Feed) -> list[list[Any]] | None:
    """The first few samples of an indexed loader."""
    if not feed.indexed:
        return None
    batches: list[list[Any]] = []
    for batch in islice(feed.loader.batch_sampler, _SAMPLES):
        batches.append(list(batch))
        if sum(map(len, batches)) >= _SAMPLES:
            break
    return batches


def _changes_data(feed: Feed, batches: list[list[Any]] | None, snapshot: Snapshot, step: Step | None) -> bool:
    """Whether one seed gives other batches than before, and stored memory keeps changing.

    Either alone is harmless: an augmentation may not follow the seed, and a scratch buffer changes too.
    """
    read = partial(_read, feed, batches, snapshot, step)
    read(0)  # fills caches
    first, _, _, again = map(read, (_REPEATED_SEED, 2, 3, _REPEATED_SEED))  # an odd distance, or flips would cancel
    if first == again:
        return False
    with preserved(feed.loader, snapshot.maps.files) as before:
        for seed in (4, 5, 6):
            read(seed)
        return before.backup.changed() if feed.indexed else before.backup.changed_values()


def _read(
    feed: Feed, batches: list[list[Any]] | None, snapshot: Snapshot, step: Step | None, seed: int
) -> list[tuple[int, ...]]:
    """Digests of the first batches, made in this process, where their side effects can be seen."""
    if batches is not None:  # a TensorizedLoader without a seed follows the global one
        feed = feed.but(batch_sampler=batches, num_workers=0, seed=None)
    else:
        feed = feed.but(num_workers=0) if feed.standard else Feed(feed.loader, feed.name)
    if seed == _REPEATED_SEED:
        snapshot.rewind_generators()
    digests = []
    with borrowed_globals(), closing(feed.batches()) as reading:
        seed_globals(seed)
        for batch in islice(reading, len(batches) if batches else 2):
            digests.append(batch_digest(batch))
            if step is not None:
                step(batch)
    return digests


@dataclass
class _OnCopies:
    """A transform that is given copies. It lists itself in `in_place` when it changes one."""

    transform: Callable[..., Any]
    in_place: list[str] | None = None

    @property
    def __name__(self) -> str:
        return step_name(self.transform)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        own_args, own_kwargs = tree_map(_copy, (args, kwargs))
        result = self.transform(*own_args, **own_kwargs)
        if self.in_place is not None and batch_digest((own_args, own_kwargs)) != batch_digest((args, kwargs)):
            self.in_place.append(step_name(self.transform))
        return result


def _guard(names: list[str], transform: Callable[..., Any]) -> Callable[..., Any]:
    return _OnCopies(transform) if step_name(transform) in names else transform


def _copy(value: Any) -> Any:
    """deepcopy would copy all the memory that a tensor is a view of."""
    return value.clone() if isinstance(value, torch.Tensor) else copy.deepcopy(value)
