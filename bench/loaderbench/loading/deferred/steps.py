"""What has been done to an image so far. Images that had the same done to them share one object, and one plan."""

import pickle
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import torch

from loaderbench.randomness import Draws
from loaderbench.transforms.guard import Guard
from loaderbench.transforms.image_spec import ImageSpec, UnfusedError
from loaderbench.transforms.output_format import Format
from loaderbench.transforms.plan import Plan, Stages
from loaderbench.transforms.stage import Stage
from loaderbench.transforms.translate import Translation, translate, watch

ImageSize = tuple[int, int]  # height and width
MOST_KEPT = 4096  # entries of any one table. A script may build a transform with other arguments for every sample
_PROBES = ((1501, 2003), (2005, 1507))


class Step:
    """A transform or a call, by value. `read` takes a spec, and a stream or the first column of given numbers."""

    def __init__(self, name: str, read: Callable[[ImageSpec, int], Translation], transform: Any = None) -> None:
        self.name = name
        self._read = read
        self._translations: dict[tuple[ImageSpec, int], Translation] = {}
        self.guard = Guard()
        self.guard.watch_value(torch.get_default_dtype)
        watch(transform, self.guard)
        self.saved: bytes | None = None  # what another process needs to make it

    def read(self, spec: ImageSpec, stream: int) -> Translation:
        """The answer is kept, since it may follow other steps in each sample."""
        if (spec, stream) not in self._translations:
            self._translations[spec, stream] = self._read(spec, stream)
        return self._translations[spec, stream]


_steps: dict[bytes, Step] = {}
_made = 0


def transform_step(transform: Any) -> Step:
    """The step of a transform as it is now."""
    try:
        return saved_step(pickle.dumps(transform))
    except Exception:  # a local class, or one that holds a lambda
        return Step(type(transform).__name__, partial(translate, transform), transform)


@lru_cache(maxsize=MOST_KEPT)
def call_step(name: str, read: Callable[..., Translation], *arguments: Any) -> Step:
    """A call that one of the readers in `transforms.given` stands in for."""
    return saved_step(pickle.dumps((name, read, arguments)))


def saved_step(saved: bytes) -> Step:
    step = _steps.get(saved)
    if step is None or step.guard.changed():
        copy = pickle.loads(saved)
        if type(copy) is not tuple:
            step = Step(type(copy).__name__, partial(translate, copy), copy)
        elif isinstance(copy[1], type):
            transform = copy[1](*copy[2])
            step = Step(copy[0], partial(translate, transform), transform)
        else:
            step = Step(copy[0], partial(copy[1], *copy[2]))
        step.saved = saved
        remember(_steps, saved, step)
    return step


def remember(table: dict[Any, Any], key: Any, value: Any) -> None:
    if len(table) >= MOST_KEPT:
        table.clear()
    table[key] = value


class Steps:
    """Steps in turn, from an image of the spec `start` to one of `spec`."""

    def __init__(
        self, start: ImageSpec, spec: ImageSpec, history: tuple[tuple[Step, int], ...], stages: tuple[Stage, ...]
    ) -> None:
        self.start = start
        self.spec = spec
        self.history = history
        self.stages = stages
        self.is_loaded = False  # whether this process, or the one that forked it, has run its kernels
        self._next: dict[tuple[Step, int], Steps] = {}
        self.moves: dict[tuple[tuple[Step, ...], int], Move] = {}
        self._plans: dict[Format, Plan] = {}

    def move(self, steps: tuple[Step, ...], first_stream: int) -> "Move":
        """Go on with as many of these as can be fused. Each has the next stream. `moves` keeps the answer."""
        following = self
        reason = None
        for stream, step in enumerate(steps, first_stream):
            try:
                following = following.after(step, stream)
            except UnfusedError as error:
                reason = str(error)
                break
        move = Move(self, following, reason)
        remember(self.moves, (steps, first_stream), move)
        return move

    def plan(self, output: Format) -> Plan:
        if output not in self._plans:
            spec = self.spec
            dtype = output.dtype_for(spec.dtype)
            self._plans[output] = Plan(self.stages, self.start, spec, dtype, output.channels_last or spec.pil)
        return self._plans[output]

    def after(self, step: Step, stream: int) -> "Steps":
        """Raises UnfusedError."""
        global _made
        if (step, stream) not in self._next:
            stages, spec = step.read(self.spec, stream)
            self._next[step, stream] = Steps(self.start, spec, (*self.history, (step, stream)), (*self.stages, *stages))
            _made += 1
            if _made % MOST_KEPT == 0:
                _starts.clear()
        return self._next[step, stream]


class Move:
    """From some steps to more. It took `count` of those offered, and `reason` says why not the next."""

    def __init__(self, before: Steps, steps: Steps, reason: str | None) -> None:
        self.steps = steps
        self.count = len(steps.history) - len(before.history)
        self.reason = reason
        key = before.spec, steps.history[len(before.history) :]
        self.sizes = _sizes.get(key) or Sizes(steps.stages[len(before.stages) :])
        remember(_sizes, key, self.sizes)


class Sizes:
    """What some stages make of an image's size, whatever came before them."""

    def __init__(self, stages: tuple[Stage, ...]) -> None:
        self.known: dict[ImageSize, ImageSize] = {}  # of results, for the sizes that were drawn for and fix them
        self.last: ImageSize | None = None
        self._stages = Stages(stages)

    def drawn_size(self, size: ImageSize, draws: Draws) -> ImageSize:
        """The size of one sample's result. Raises what the transform would, for an image that is too small."""
        drawn = self._stages.draw(draws, *size)
        result = int(np.ravel(drawn.height)[0]), int(np.ravel(drawn.width)[0])
        if not drawn.ragged:
            remember(self.known, size, result)
        return result

    def plain_size(self, size: ImageSize) -> ImageSize | None:
        """That size without drawing, if it is always the same, or always the image's own."""
        if self._probed is None or self._probed == _PROBES:
            return self._probed and size
        return self._probed[0] if self._probed[0] == self._probed[1] else None

    @cached_property
    def _probed(self) -> tuple[ImageSize, ...] | None:
        try:
            drawn = [self._stages.draw(Draws(0, np.arange(1)), *size) for size in _PROBES]
        except ValueError:
            return None
        return None if any(one.ragged for one in drawn) else tuple((int(one.height), int(one.width)) for one in drawn)


_sizes: dict[tuple[ImageSpec, tuple[tuple[Step, int], ...]], Sizes] = {}
_starts: dict[tuple[type, str, int], Steps] = {}


def no_steps(kind: type, dtype: str, channels: int) -> Steps:
    steps = _starts.get((kind, dtype, channels))
    if steps is None:
        spec = ImageSpec(kind, dtype, channels)
        steps = _starts[kind, dtype, channels] = Steps(spec, spec, (), ())
    return steps
