"""All that is used of ignite's private API. It imports no loader, since the profiler needs none."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from typing import Any

from ignite.engine import DeterministicEngine, Engine

Function = Callable[..., Any]

# An engine's methods, around which ignite has no event.
FIRE_EVENT = "_fire_event"
PROCESS_FUNCTION = "_process_function"
START_EPOCH = "_setup_dataloader_iter"

from_iteration = DeterministicEngine._from_iteration  # gives the iterator from which a run goes on


def seed_generators(engine: DeterministicEngine) -> None:
    engine._setup_seed()


def is_interrupted(engine: Engine) -> bool:
    return getattr(engine, "_internal_run_generator", None) is not None


@contextmanager
def method_wrapped(engine: Engine, name: str, wrapper: Function) -> Iterator[None]:
    """Send calls of one engine's method through `wrapper`, which is handed the method first."""
    own = name in vars(engine)
    method = getattr(engine, name)
    setattr(engine, name, partial(wrapper, method))
    try:
        yield
    finally:
        if own:
            setattr(engine, name, method)
        else:
            delattr(engine, name)


def wrap_handlers(engine: Engine, event: Any, wrap: Callable[[Function], Function]) -> None:
    """Run `wrap(handler)` in place of each of the event's handlers that is not wrapped yet."""
    handlers = engine._event_handlers[event]
    for place, (handler, *arguments) in enumerate(handlers):
        if not isinstance(handler, _WrappedHandler):
            handlers[place] = (_WrappedHandler(handler, wrap(handler)), *arguments)


def unwrap_handlers(engine: Engine) -> None:
    for handlers in engine._event_handlers.values():
        handlers[:] = [(one.handler if isinstance(one, _WrappedHandler) else one, *rest) for one, *rest in handlers]


class _WrappedHandler:
    def __init__(self, handler: Function, call: Function) -> None:
        update_wrapper(self, handler)
        self.handler = handler
        self._call = call
        # ignite looks here for the user's own handler, when asked whether it has one or to remove it.
        self._parent = getattr(handler, "_parent", lambda: handler)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)
