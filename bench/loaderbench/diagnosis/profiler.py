"""Where the wall time of an ignite engine's run goes."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

from ignite.engine import Engine, Events

from loaderbench.diagnosis.timer import BucketTimer
from loaderbench.loading.frameworks import ignite_internals
from loaderbench.loading.frameworks.ignite_internals import method_wrapped
from loaderbench.system.synchronize import CudaWork

START_UP = "start-up"
DATA = "data"
TRANSFER = "transfer"
STEP = "step"
EVALUATION = "evaluation"
ENGINE = "engine"
OTHER_RANKS = "other ranks"


class TimeProfiler:
    """Splits a run into start-up, waiting for data, transfer, the step, evaluation, each handler and ignite itself.

    Every moment belongs to exactly one bucket, so they sum to the wall time. Each run starts afresh, except one that
    goes on after `engine.interrupt()`.

    Args:
        clock: returns seconds.
        synchronize: waits for work that was launched on a device. By default it waits for CUDA, if CUDA is in use.
            With False it waits only when the figures are read and at a run's ends, so that it does not slow the run.
            The wall time is then still exact, and the buckets are the host's time.

    Example:
        ```python
        trainer = Engine(lambda engine, batch: step(batch))
        profiler = lb.TimeProfiler().attach(trainer)
        trainer.run(train_loader, max_epochs=2)
        print(profiler)
        ```
    """

    def __init__(
        self, clock: Callable[[], float] = time.perf_counter, synchronize: Callable[[], object] | bool | None = None
    ) -> None:
        self._cuda = CudaWork()
        wait = synchronize if callable(synchronize) else self._cuda.wait
        self._timer = BucketTimer(clock, wait, each_change=synchronize is not False)
        self._attachments = ExitStack()
        self._attached = False
        self._waiting = START_UP

    def attach(self, engine: Engine, evaluators: Iterable[Engine] | Engine = ()) -> Self:
        """Profile an engine's runs.

        Args:
            engine: the trainer.
            evaluators: engines whose runs count as evaluation, and not as the handler that runs them.
        """
        evaluators = [evaluators] if isinstance(evaluators, Engine) else list(evaluators)
        for each in (engine, *evaluators):
            if not isinstance(each, Engine):
                raise TypeError(f"TimeProfiler takes an ignite Engine, not {type(each).__name__}. Pass the trainer.")
        if self._attached:
            raise RuntimeError("This TimeProfiler is already attached. Make one for each engine, or call detach().")
        self._attached = True
        self._attachments.enter_context(method_wrapped(engine, "run", partial(self._run, engine)))
        for evaluator in evaluators:
            self._attachments.enter_context(method_wrapped(evaluator, "run", partial(self._timer.call, EVALUATION)))
        return self

    def detach(self) -> None:
        """Leave the engines as they were. The figures of the last run are kept."""
        self._attachments.close()
        self._attached = False

    @contextmanager
    def section(self, bucket: str) -> Iterator[None]:
        """Charge a block, or a decorated function, to a bucket of its own: `with profiler.section("transfer"):`."""
        self._timer.enter(bucket)
        try:
            yield
        finally:
            self._timer.leave()

    def wait_in(self, bucket: str, wait: Callable[[], object]) -> None:
        """Charge `wait()` to a bucket from inside a backward hook, which CUDA runs on a thread of its own."""
        self._timer.wait_in(bucket, wait)

    @property
    def seconds(self) -> dict[str, float]:
        """Each bucket's time in the current or last run. A handler's bucket is named `handler: NAME`."""
        return dict.fromkeys((START_UP, DATA, TRANSFER, STEP, EVALUATION), 0.0) | self._timer.totals()

    @property
    def wall_seconds(self) -> float:
        """The time of all buckets together."""
        return sum(self.seconds.values())

    def __str__(self) -> str:
        seconds = self.seconds
        wall = sum(seconds.values())
        width = max(map(len, seconds))
        rows = [*seconds.items(), ("total", wall)]
        return "\n".join(f"{name:{width}}  {spent:9.3f} s  {spent / (wall or 1):6.1%}" for name, spent in rows)

    def _run(self, engine: Engine, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not ignite_internals.is_interrupted(engine):
            self._timer.clear()
            self._cuda.searching = True
            self._waiting = START_UP
        with ExitStack() as stack:
            stack.enter_context(method_wrapped(engine, ignite_internals.FIRE_EVENT, partial(self._fire, engine)))
            stack.enter_context(
                method_wrapped(engine, ignite_internals.PROCESS_FUNCTION, partial(self._timer.call, STEP))
            )
            stack.enter_context(method_wrapped(engine, ignite_internals.START_EPOCH, self._start_epoch))
            stack.callback(ignite_internals.unwrap_handlers, engine)
            stack.enter_context(self._timer.running(ENGINE))
            return run(*args, **kwargs)

    def _timed(self, handler: Callable[..., Any]) -> Callable[..., Any]:
        return partial(self._timer.call, f"handler: {_name(handler)}", handler)

    def _start_epoch(self, setup: Callable[[], None]) -> None:
        self._timer.call(self._waiting, setup)

    def _fire(self, engine: Engine, fire: Callable[..., None], event: Any, *args: Any, **kwargs: Any) -> None:
        self._timer.set_outermost(ENGINE)
        ignite_internals.wrap_handlers(engine, event, self._timed)
        fire(event, *args, **kwargs)
        if event is Events.GET_BATCH_STARTED or event is Events.DATALOADER_STOP_ITERATION:
            self._timer.set_outermost(self._waiting)
        elif event is Events.ITERATION_STARTED:
            self._waiting = DATA
        elif event is Events.ITERATION_COMPLETED:
            self._cuda.searching = False


def _name(handler: Any) -> str:
    if isinstance(handler, partial):
        return _name(handler.func)
    if hasattr(handler, "__self__") and not isinstance(handler.__self__, type):
        return f"{type(handler.__self__).__name__}.{handler.__name__}"
    if hasattr(handler, "__wrapped__"):
        return _name(handler.__wrapped__)
    return getattr(handler, "__name__", type(handler).__name__)
