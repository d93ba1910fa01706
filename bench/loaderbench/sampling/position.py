"""Which of a loader's iterators owns its position, and where the next one starts.

1. An iterator begins the next epoch when its first batch is taken.
2. The position is that of the iterator that last gave a batch. One that ran inside another gives the position back,
   and uses up no epoch.
3. A peek, which takes one batch and no more, is an epoch too, unless the position was chosen or other ranks did not
   peek. `EpochTracker` decides that.
"""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from loaderbench.randomness import derive
from loaderbench.sampling.batch_indices import BatchIndices
from loaderbench.sampling.sampler_state import SamplerState

_MOST_INNER_EPOCHS = 2  # in a row. After more, an iterator that still exists is taken to have been left


@dataclass(slots=True)
class Position:
    epoch: int
    samples: int = 0  # handed to the caller; prefetched ones do not count
    batches: int = 0
    last_indices: Sequence[Any] = ()
    variant: int = 0  # above 0, another draw of this epoch, for an iterator that must not repeat the epoch's own
    origin: SamplerState | None = None  # as the epoch began, if it has
    skip: int = 0  # batches that are still to be passed over
    rolls_over: bool = False  # if nothing is left of this epoch, the iterator runs the next one
    free_peeks: int = 0  # peeks after which an iterator still starts here
    next_epoch: int = 0  # if later than the one after this

    def advance(self, batch: BatchIndices) -> None:
        self.samples += len(batch.positions)
        self.batches += 1
        self.last_indices = batch.indices

    def following(self) -> "Position":
        return Position(max(self.epoch + 1, self.next_epoch))


@dataclass(slots=True, eq=False)
class Iteration:
    """What a loader remembers of one iterator, which may be gone."""

    start: Position
    position: Position
    cursor: "weakref.ref[Cursor] | None" = None
    ended: bool = False
    moved_at: int = 0  # by `Iterations.whole_epochs`
    after_peek: bool = False  # whether the iterator before it was a peek that counted
    leads: bool = False  # whether a framework's training loop holds it
    topic: str = ""  # under which the ranks know it

    @property
    def is_open(self) -> bool:
        return not self.ended and self.cursor is not None and self.cursor() is not None

    @property
    def is_peek(self) -> bool:
        return not self.ended and self.position.batches <= self.start.batches + 1

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a loader has none of its iterators."""
        return Iteration, (self.start, self.position, None, self.ended, 0, self.after_peek, False, self.topic)


class Cursor:
    """An iterator's hold on the position. The iterator is open for as long as it keeps this."""

    __slots__ = ("__weakref__", "_iterations", "iteration", "position")

    def __init__(self, iterations: "Iterations", iteration: Iteration) -> None:
        self._iterations = iterations
        self.iteration = iteration
        self.position = iteration.position
        iteration.cursor = weakref.ref(self)

    @classmethod
    def detached(cls) -> "Cursor":
        """One that moves no loader."""
        return Iterations(Position(0)).begin(Position(0))

    def advance(self, batch: BatchIndices) -> None:
        position = self.position  # as Position.advance, without a second call for each batch
        position.samples += len(batch.positions)
        position.batches += 1
        position.last_indices = batch.indices
        if self._iterations.latest is not self.iteration:
            self._iterations.return_to(self.iteration)

    def end(self) -> None:
        if not self.iteration.ended and self._iterations.latest is not self.iteration:
            self._iterations.return_to(self.iteration)
        self.iteration.ended = True


class Iterations:
    """The iterators of one loader since it was built, or since it loaded a state."""

    def __init__(self, upcoming: Position, nests: bool = False) -> None:
        self.upcoming = upcoming  # where the next iterator starts, unless it repeats a peek
        self.after_outer = upcoming  # the same, once an outer iterator has gone on
        self.chosen = False  # whether `upcoming` was chosen, and so stays whatever open iterators do
        self.nests = nests  # whether an iterator has ever gone on after an inner one
        self.latest: Iteration | None = None
        self.whole_epochs = 0  # iterators that were more than a peek, and that another has followed
        self._earlier: list[Iteration] = []

    @property
    def peek(self) -> Iteration | None:
        """The latest iterator, if it has given one batch at most and nothing has been chosen since."""
        return self.latest if self.latest and self.latest.is_peek and not self.chosen else None

    def choose(self, position: Position) -> None:
        self.upcoming = position
        self.chosen = True
        self._earlier = []
        self.latest = None

    def continue_from(self, upcoming: Position, peek: Iteration | None) -> None:
        """Iterators have run in other processes."""
        self.choose(upcoming)
        self.chosen = False
        self.after_outer = upcoming
        self.latest = peek

    def forget_peek(self) -> None:
        """The next iterator takes the peek's place."""
        self.latest = None

    def outer(self) -> Iteration | None:
        """The iterator inside which a new one would run."""
        return next(filter(self._may_go_on, reversed([*self._earlier, *filter(None, [self.latest])])), None)

    def variant(self, always: bool) -> int:
        """For a new iterator. A script that nests iterators gets other batches from each inner one.

        Until it has done so, or `always`, an open iterator is more likely a forgotten one, and changes nothing.
        """
        outer = self.outer()
        if outer is None or self.chosen or not (outer.leads or (not outer.is_peek if always else self.nests)):
            return 0
        return derive(outer.position.epoch, outer.position.batches) >> 1

    def begin(self, start: Position) -> Cursor:
        is_inner = self.outer() is not None
        if self.latest is not None:
            self._earlier = [one for one in (*self._earlier, self.latest) if self._may_go_on(one)]
            self.whole_epochs += not self.latest.is_peek
            self.latest.moved_at = self.whole_epochs
        self.latest = Iteration(start, replace(start), moved_at=self.whole_epochs)
        self.upcoming = start.following()
        self.chosen = False
        if not is_inner:
            self.after_outer = self.upcoming
        return Cursor(self, self.latest)

    def return_to(self, iteration: Iteration) -> None:
        """An iterator goes on after others have run."""
        self.nests |= self.latest is not None
        if not self.chosen:
            if not self._may_go_on(iteration):
                self.after_outer = self.upcoming
            if self.after_outer.epoch <= iteration.position.epoch:
                self.after_outer = iteration.position.following()
            self.upcoming = self.after_outer
        self._earlier = []
        self.latest = iteration
        iteration.moved_at = self.whole_epochs

    def owner(self) -> Iteration | None:
        """The iterator whose position a checkpoint should hold.

        Just after an inner one, nothing tells an outer loop from an iterator that was left in a variable. It counts as
        a loop if it gave several batches, or if this script has been seen to nest.
        """
        latest = self.latest
        outer = next(filter(self._may_go_on, reversed(self._earlier)), None)
        if latest is None or outer is None:
            return latest
        if latest.is_open and (outer.is_peek or not latest.is_peek) and not outer.leads:
            return latest
        inner_epochs = self.whole_epochs - outer.moved_at + (not latest.is_peek)
        return outer if outer.leads or inner_epochs <= (not outer.is_peek) + self.nests else latest

    def _may_go_on(self, iteration: Iteration) -> bool:
        waited = 0 if iteration is self.latest else self.whole_epochs - iteration.moved_at
        return iteration.is_open and (iteration.leads or waited < _MOST_INNER_EPOCHS)
