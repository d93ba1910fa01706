"""The state of one batch while users' code runs for it, and the hooks that are in place meanwhile."""

import math
import os
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any, TypeVar
from weakref import getweakrefcount

import numpy as np

from loaderbench.data.photos import SharedPhoto
from loaderbench.hooks import Hooks
from loaderbench.jit.buffers import Buffers
from loaderbench.loading.deferred.call_stack import ASKS_CLASS, CATCHES, SAVES_GENERATORS, habits, users_line
from loaderbench.loading.deferred.computing import AS_TRANSFORMED, FRESH, compute_each, compute_one
from loaderbench.loading.deferred.pending import Batch, Pending, Series, Source, Streams, draws_of
from loaderbench.loading.deferred.steps import Move, Sizes, Step, no_steps, saved_step
from loaderbench.sampling.seeding import generator_marker
from loaderbench.transforms.output_format import Format

Result = TypeVar("Result")
Notes = list[tuple[str, str | None]]  # each step's name, and why it was not fused
STARTING = Hooks()  # on what makes a deferred image of a file, an array or a real image
CONTINUING = Hooks()  # on what only takes one further; these wait until a batch has its first
MOST_HELD_BYTES = 2**29  # of files and pixels that wait for their batch. Past it, they are computed between samples
READS = "it reads the pixels, which are therefore computed one image at a time"
_MOST_FIELDS = 16
_COLLATING_SERIES = 2**24  # the first for transforms that a `collate_fn` calls
_UNUSED = next(map(sys.getrefcount, [object()]))


class _Local(threading.local):
    recording: "Recording | None" = None


LOCAL = _Local()
_becoming_real = threading.RLock()


def unrecorded(work: Callable[..., Result], *arguments: Any) -> Result:
    """Call it with the libraries behaving as ever on this thread."""
    recording = LOCAL.recording
    LOCAL.recording = None
    try:
        return work(*arguments)
    finally:
        LOCAL.recording = recording


class Deferred:
    """A stand-in for an image. It becomes the real one, in place, when anything needs its pixels."""

    __slots__ = ()
    pending: Pending

    def become_real(self) -> None:
        raise NotImplementedError

    def discard(self) -> None:
        """Hear that nothing refers to it any more."""

    def needs_kernels(self) -> bool:
        return True


def need_pixels(*images: object) -> None:
    """Make real those that are stand-ins. Users' code may hand one image to several threads."""
    recording = LOCAL.recording
    with _becoming_real:
        deferred = [one for one in images if isinstance(one, Deferred)]
        if deferred and recording is not None:
            recording.note_read()
            recording.expect_reads()
        if len(deferred) > 1:
            unrecorded(compute_each, [one.pending for one in deferred if one.needs_kernels()])
        for one in deferred:
            if isinstance(one, Deferred):  # it may come twice
                unrecorded(one.become_real)


def _unlock() -> None:
    global _becoming_real
    _becoming_real = threading.RLock()  # a thread that held it did not survive


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)


class Recording:
    """Use it as a context, on the thread that runs users' code. No stand-in outlasts it."""

    def __init__(self, batch: Batch, programs: dict[int, Any], notes: Notes | None) -> None:
        self.batch = batch
        self.programs = programs  # of transforms, by id: it lasts between batches
        self.notes = notes
        self.place = 0  # of the sample that is being read
        self.held_bytes = 0
        self.collating = False
        self.stacked: set[int] = set()
        self._buffers: Buffers = FRESH
        self._fields = 0
        self.output = AS_TRANSFORMED
        self.steers_generators = False  # users' code has seeded or saved one, in this sample
        self._made: list[Deferred] = []
        self._constant_steps: dict[bytes, Step] = {}
        self._series: dict[int, int] = {}  # their numbers in this sample, by the state of torch's generator
        self._series_count = 0
        self._words_drawn: int | None = None
        self._mark = generator_marker()
        self._frame: FrameType | None = None
        self._continues = False
        self._computed_ahead = False

    def __enter__(self) -> "Recording":
        self._outer = LOCAL.recording
        STARTING.__enter__()
        LOCAL.recording = self
        return self

    def __exit__(self, kind: type | None, *error: object) -> None:
        LOCAL.recording = None
        try:
            with suppress(*(() if kind is None else (Exception,))):
                self._settle()
        finally:
            LOCAL.recording = self._outer
            self._frame = None
            STARTING.__exit__()
            if self._continues:
                CONTINUING.__exit__()

    def call(self, place: int, function: Callable[[Any], Result], argument: Any) -> Result:
        """Run users' code for one sample."""
        if self.held_bytes > MOST_HELD_BYTES and not self.collating:
            unrecorded(self._settle)
        self.place = place
        self.steers_generators = False
        self._series = {}
        self._series_count = _COLLATING_SERIES * self.collating
        self._words_drawn = None
        self._frame = sys._getframe()
        try:
            return function(argument)
        finally:
            self._frame = None

    def begin_collating(self, buffers: Buffers, output: Format) -> None:
        """From now on, images that are stacked go into these buffers, and the first in this format."""
        self.collating = True
        self._buffers = buffers
        self._fields = 0
        self.output = output

    def next_buffers(self) -> Buffers:
        """For the next tensor that is stacked. A `collate_fn` may stack any number, so later ones are not reused."""
        self._fields += 1
        return self._buffers.of_field(self._fields - 1) if self._fields <= _MOST_FIELDS else FRESH

    def add(self, deferred: Deferred) -> None:
        if not self._continues:
            CONTINUING.__enter__()
            self._continues = True
        self._made.append(deferred)

    def catches(self) -> bool:
        """Whether users' code may be waiting to catch an error, which therefore cannot be put off."""
        return bool(habits(sys._getframe(1), self._frame) & CATCHES)

    def may_defer(self, caller: FrameType) -> bool:
        """Look at the code that would get a stand-in. It may also save a generator by a name that has no hook."""
        found = habits(caller, self._frame)
        if found & SAVES_GENERATORS:
            self.steers_generators = True
        if found & ASKS_CLASS:
            self.note("a function tests an image's class with `is`, so it gets real images; use isinstance")
        return not found & ASKS_CLASS

    def may_draw(self) -> bool:
        """Whether the kernels may draw a transform's parameters.

        Code that seeds or saves a generator expects the transform to draw from it, so that a mask moves with its image.
        """
        if self._mark is None:
            return False
        if not self.steers_generators:  # a mark draws from them, which such code would notice
            marks = self._mark()
            self._words_drawn = marks[0]
            self.steers_generators = -1 in marks
        if self.steers_generators:
            self.note("a generator was seeded or saved, so the transform runs its own code to draw from it")
        return not self.steers_generators

    def may_go_on(self) -> bool:
        """`may_draw` for a known dataset's own transform, which repeats on any thread."""
        return self._mark is None or self.may_draw()

    def first_series(self, next_stream: int) -> Series:
        """That of a known dataset's own transform, whose first steps have drawn from it for the whole batch."""
        self._series_count += 1
        return Series(self.place, 0, next_stream)

    def start(self, source: Source, kind: type, dtype: str, channels: int) -> Pending:
        height, width = source.size
        if not source.is_borrowed:
            self.held_bytes += height * width if source.pixels is None else source.pixels.nbytes
        return Pending(source, no_steps(kind, dtype, channels), source.size)

    def transformed(self, pending: Pending, steps: tuple[Step, ...], streams: Streams) -> tuple[Pending, int]:
        """The image after as many of these transforms as can be fused, and how many those are."""
        if pending.uses or pending.value is not None or pending.source.batch is not self.batch:
            pending = self._branch(pending)
        series = streams.series = pending.series or streams.series or self._new_series()
        series.next_stream += streams.skipped
        streams.skipped = 0
        move = self._move(pending, steps, series.next_stream)
        if not move.count:
            return pending, 0
        series.next_stream += move.count
        pending.uses += 1
        result = Pending(pending.source, move.steps, pending.size, series, pending.given)
        result.size = move.sizes.known.get(pending.size) or unrecorded(self._size, move.sizes, result)
        return result, move.count

    def detached(self, pending: Pending) -> Pending:
        """The same image, without borrowed pixels. They are copied, unless its own pixels are far fewer."""
        source = pending.source
        if not source.is_borrowed or source.pixels is None:
            return pending
        spec = pending.steps.spec
        if 2 * math.prod(pending.size) * spec.channels * np.dtype(spec.dtype).itemsize < source.pixels.nbytes:
            return self._branch(pending)  # which computes it now
        source.pixels = source.pixels.copy()
        source.is_borrowed = False
        self.held_bytes += source.pixels.nbytes
        return pending

    def called(
        self, pending: Pending, step: Step, given: tuple[float, ...] = (), size: tuple[int, int] | None = None
    ) -> Pending | None:
        """The image after a call that draws nothing, or None if that cannot be fused."""
        if pending.uses or pending.value is not None or pending.source.batch is not self.batch:
            pending = self._branch(pending)
        move = self._move(pending, (step,), len(pending.given))
        if not move.count:
            return None
        pending.uses += 1
        result = Pending(pending.source, move.steps, pending.size, pending.series, pending.given + given)
        result.size = size or move.sizes.known.get(pending.size) or unrecorded(self._size, move.sizes, result)
        return result

    def constant_step(self, name: str, kind: type, *arguments: Any) -> Step:
        """A call that does what the transform `kind(*arguments)` does, which must draw nothing."""
        saved = pickle.dumps((name, kind, arguments))
        if saved not in self._constant_steps:
            self._constant_steps[saved] = unrecorded(saved_step, saved)
        return self._constant_steps[saved]

    def note(self, reason: str) -> None:
        """Why the line of users' code that is running slows the loader."""
        if self.notes is not None and not self.collating:
            self.notes.append((users_line(self._frame) or "__getitem__", reason))

    def note_read(self) -> None:
        self.note(READS)

    def expect_reads(self) -> None:
        """A `collate_fn` that reads one image will read all that it has not stacked, so compute them together."""
        if self.collating and not self._computed_ahead:
            self._computed_ahead = True
            waiting = [one for one in self._used() if id(one) not in self.stacked and one.needs_kernels()]
            unrecorded(compute_each, [one.pending for one in waiting])

    def _new_series(self) -> Series:
        """If torch's generator was put back unseen, the same transforms still draw the same."""
        self._series_count += 1
        if self._words_drawn is None:
            return Series(self.place, self._series_count - 1)
        return Series(self.place, self._series.setdefault(self._words_drawn, self._series_count - 1))

    def _move(self, pending: Pending, steps: tuple[Step, ...], stream: int) -> Move:
        move = pending.steps.moves.get((steps, stream)) or unrecorded(pending.steps.move, steps, stream)
        if self.notes is not None:
            self.notes += [(step.name, None) for step in steps[: move.count]]
            if move.reason is not None:
                self.notes.append((steps[move.count].name, move.reason))
        return move

    def _size(self, sizes: Sizes, result: Pending) -> tuple[int, int]:
        """Drawing costs more than a small sample, so it is for the first size, and one that comes twice in a row."""
        repeats = sizes.last in (None, result.size)
        sizes.last = result.size
        size = None if repeats or self.catches() else sizes.plain_size(result.size)
        return size or sizes.drawn_size(result.size, draws_of([result]))

    def _branch(self, pending: Pending) -> Pending:
        """What to go on from. No work is done again for each view of an image."""
        source = pending.source
        if pending.value is None and source.photo is not None and type(source.photo) is not SharedPhoto:
            source.photo = SharedPhoto(source.photo)
            self.held_bytes += 3 * source.size[0] * source.size[1]
        if source.batch is self.batch and pending.value is None and not pending.steps.stages:
            return pending
        pixels = unrecorded(compute_one, pending)
        pending.uses += 1
        spec = pending.steps.spec
        computed = Source(self.batch, self.place, pixels, None, pending.size, source.header, source.is_palette)
        result = self.start(computed, spec.kind, spec.dtype, spec.channels)
        if source.batch is self.batch and pending.series is not None and pending.series.place == self.place:
            result.series = pending.series
        return result

    def _used(self) -> list[Deferred]:
        made = self._made
        counts = list(map(sys.getrefcount, made))
        used = []
        for one, count in zip(made, counts, strict=True):
            if isinstance(one, Deferred):
                if count > _UNUSED or getweakrefcount(one):
                    used.append(one)
                else:
                    one.discard()
        self._made = used.copy()
        return used

    def _settle(self) -> None:
        """Make real whatever users' code has kept."""
        used = self._used()
        self._made.clear()
        self.held_bytes = 0
        if used:
            need_pixels(*used)
