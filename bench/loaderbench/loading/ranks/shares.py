"""One rank's job in a step, and what becomes of its batch."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.utils._pytree import tree_map

from loaderbench.loading.job import BATCH, Job
from loaderbench.loading.output import amended
from loaderbench.loading.ranks.steps import Step

if TYPE_CHECKING:
    from loaderbench.loading.fetcher import Fetched, Fetcher
    from loaderbench.loading.threads import Outcomes


@dataclass(slots=True, kw_only=True)
class Share(Job):
    """Its samples keep their positions in the global order, and with those their augmentations.

    MixUp and CutMix blend each sample with the one before it. For them a share holds the sample before its first as
    well, at the place `guest`, and draws as the whole step would. The batch then loses that row.
    """

    step: Job
    guest: int | None = None

    def batch_seed(self, stream: int) -> int:
        return Job.batch_seed(self.step if stream == BATCH and self.guest is not None else self, stream)

    @property
    def own(self) -> slice:
        return slice(None) if self.guest is None else slice(1, None) if self.guest == 0 else slice(-1)


def shares(key: int, position: int, steps: Iterator[Step], mixes: bool) -> Iterator[Job]:
    for indices, own in steps:
        step, guest = Job(key, range(position, position + len(indices)), indices), None
        position += len(indices)
        if mixes and isinstance(own, slice) and 0 < own.stop - own.start < len(indices):
            guest = 0 if own.start else -1
            own = slice(own.start - 1, own.stop) if own.start else np.append(np.arange(own.stop), len(indices) - 1)
        job = Job(key, step.positions[own], indices[own]) if isinstance(own, slice) else step.take(own)
        if len(job):
            yield Share(key, job.positions, job.indices, step=step, guest=guest)


def deliver(outcomes: "Outcomes", stand_ins: "Fetcher | None", watch: Callable[[], None]) -> "Outcomes":
    """Each outcome beside its whole step, so that the loader's position is the same on all ranks."""

    def watched(share: Share, outcome: Any) -> tuple[Job, Any]:
        watch()
        return _delivered(stand_ins, share, outcome)

    with closing(outcomes):
        yield from starmap(watched, outcomes)  # no local here may keep a batch or an error alive
    watch()


def _delivered(stand_ins: "Fetcher | None", share: Share, outcome: Any) -> tuple[Job, Any]:
    if isinstance(outcome, Exception):
        return share.step, outcome
    if outcome.skipped and all(index in outcome.skipped for index in share.indices[share.own]):
        outcome.job = share.take([])
        if stand_ins is not None:
            _stand_in(stand_ins, share, outcome)
    elif share.guest is not None and not (outcome.skipped and share.indices[share.guest] in outcome.skipped):
        outcome.work = amended(outcome.work, partial(tree_map, lambda field: field[share.own], is_leaf=_is_field))
    return share.step, outcome


def _is_field(value: Any) -> bool:
    return isinstance(value, torch.Tensor) or (isinstance(value, list | tuple) and isinstance(value[0], str | bytes))


def _stand_in(fetcher: "Fetcher", share: Share, outcome: "Fetched") -> None:
    """A rank that could read none of its samples repeats another's, or it would fall a step behind."""
    for start in range(0, len(share.step), len(share)):
        places = np.arange(start, min(start + len(share), len(share.step)))
        other = fetcher.finish(fetcher.prepare(share.step.take(places)))
        if len(other.job):
            outcome.job, outcome.work = other.job, other.work
            return
