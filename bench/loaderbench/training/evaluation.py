"""Evaluating on shares of a dataset that may be uneven."""

from typing import Any

from ignite.engine import Engine, Events


def evaluated(evaluator: Engine, batches: Any) -> dict[str, Any]:
    """The evaluator's metrics over all ranks' batches.

    ignite refuses to run on no batch, but the other ranks wait for this one's counts, so its epoch is an empty one.
    """
    if len(batches):
        return evaluator.run(batches).metrics
    evaluator.fire_event(Events.EPOCH_STARTED)
    evaluator.fire_event(Events.EPOCH_COMPLETED)
    return evaluator.state.metrics
