"""Timing a loader against replay, which is training on cached batches. The doctor and the benchmark both do it here."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from typing import Any

import numpy as np
import torch

from loaderbench.diagnosis.fields import leaves
from loaderbench.system.timing import Clock
from loaderbench.torch_internals import tree_map

Step = Callable[[Any], object]
BlockTimer = Callable[[int], float]  # runs so many steps, and returns the seconds of one batch or sample
MOST_BYTES = 2**28
_TICK = 1e-9  # a clock may not move during a block


def _clone(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return leaf.clone().pin_memory() if leaf.is_pinned() else leaf.clone()
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def cache_batches(batches: Iterable[Any], most: int, copy: Callable[[Any], Any] = _clone) -> list[Any]:
    """Copies of the first batches, since a loader may reuse its buffers: `most`, or enough to fill `MOST_BYTES`.

    `copy` is called on each field of a batch.
    """
    cached = []
    size = 0
    for batch in islice(batches, most):
        cached.append(tree_map(copy, batch))
        size += sum(getattr(leaf, "nbytes", 0) for _, leaf in leaves(batch))
        if size >= MOST_BYTES:
            break
    return cached


def run_steps(batches: Iterator[Any], step: Step | None, steps: int, size: Callable[[Any], int] | None = None) -> int:
    """Train on so many batches, or just take them. Returns how many there were, or the sum of their `size`."""
    taken = 0
    for batch in islice(batches, steps):
        if step is not None:
            step(batch)
        taken += 1 if size is None else size(batch)
    return taken


def time_steps(
    batches: Iterator[Any], step: Step, clock: Clock, steps: int, size: Callable[[Any], int] | None = None
) -> float:
    """Seconds a batch, or a sample if `size` counts those. The clock waits for the device, so it is read only twice."""
    start = clock()
    taken = run_steps(batches, step, steps, size)
    return max(clock() - start, _TICK) / taken


def time_pairs(
    loader: BlockTimer, replay: BlockTimer, clock: Clock, *, block_seconds: float, block_steps: range, settle: int = 0
) -> Iterator[tuple[float, float]]:
    """The times with the loader and with replay, from pair after pair of adjacent blocks of steps, without end.

    A shared machine changes speed over seconds, and a block lasts a fraction of one. The order within a pair
    alternates, so that a steady drift cancels too. After each switch come `settle` untimed steps, in which a slow
    loader uses up the batches that it made while the other block ran, or refills its queue.

    A block has the number of steps in `block_steps` at which replay comes nearest to `block_seconds`.
    """
    trial = min(4, block_steps[0])
    start = clock()
    replay(trial)
    steps = round(block_seconds * trial / max(clock() - start, _TICK))
    steps = min(max(steps, block_steps[0]), block_steps[-1])
    last = None
    for number in count():
        times = {}
        for block in (loader, replay) if number % 2 else (replay, loader):
            if settle and block is not last:
                block(settle)
            times[block] = block(steps)
            last = block
        yield times[loader], times[replay]
