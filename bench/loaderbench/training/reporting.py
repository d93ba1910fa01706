"""A trainer's progress bar and loggers, on rank 0 alone."""

from collections.abc import Sequence

import ignite.distributed as idist
from ignite.engine import Engine, Events
from ignite.handlers import ProgressBar
from ignite.handlers.base_logger import BaseLogger
from torch.optim import Optimizer

from loaderbench.system.progress import progress_stream


def attach_progress_bar(engine: Engine, every: int = 1) -> None:
    """A bar for each epoch, redrawn `every` so many steps."""
    if not idist.get_rank():
        ProgressBar(file=progress_stream()).attach(engine, event_name=Events.ITERATION_COMPLETED(every=max(every, 1)))


def attach_reports(
    engine: Engine, progress: str | None, loggers: Sequence[BaseLogger], optimizers: Sequence[Optimizer]
) -> None:
    """Each logger gets the epoch's metrics under "training", and each optimiser's rates under "optimizer_N"."""
    if progress not in ("epoch", "iteration", None):
        raise ValueError(f"progress is {progress!r}. Choose from epoch, iteration, None.")
    if idist.get_rank():
        return
    if progress == "epoch":
        bar = ProgressBar(file=progress_stream())
        bar.attach(engine, event_name=Events.EPOCH_COMPLETED, closing_event_name=Events.COMPLETED)
    elif progress == "iteration":
        attach_progress_bar(engine)
    for logger in loggers:
        logger.attach_output_handler(engine, Events.EPOCH_COMPLETED, tag="training", metric_names="all")
        for number, optimizer in enumerate(optimizers):
            logger.attach_opt_params_handler(engine, Events.EPOCH_STARTED, optimizer, tag=f"optimizer_{number}")
