"""The tables of an experiment that trains a model."""

import math

from loaderbench.markdown import EMPTY, Block, table_of
from loaderbench.reporting.rows import Comparison, Row
from loaderbench.reporting.statistics import median_interval
from loaderbench.reporting.tables import cells
from loaderbench.reporting.tables.costs import rank_blocks
from loaderbench.results.manifest import BOUNDS, FFCV, REPLAY, STOCK

LEGEND = (
    "Replay trains on cached batches, so no loader can beat it. A ratio to replay with a 95% interval is the median "
    "over adjacent blocks of steps in one process. Waiting is the share of the training loop spent on the next batch. "
    "Accuracy is the mean over seeds after the last epoch ± a 95% interval, in points. "
    "Time to a target leaves evaluation out."
)


def training_blocks(comparison: Comparison, target: float | None) -> list[Block]:
    rows = comparison.rows.values()
    loaders = [row for row in rows if row.records and row.loader not in BOUNDS]
    return [
        table_of([_speeds(comparison, row) for row in rows]),
        table_of([_learning(row, target) for row in loaders]),
        table_of([{"Loader": row.loader} | cells.costs(row) for row in loaders]),
        *rank_blocks(comparison),
    ]


def common_accuracy(comparison: Comparison) -> float | None:
    """The highest whole percent that every run reached: the target when the suite names none."""
    best = [
        max(epoch.val_accuracy or 0 for epoch in training.epochs)
        for row in comparison.rows.values()
        for training in row.trainings.values()
        if row.loader not in BOUNDS
    ]
    return math.floor(round(100 * min(best, default=0), 6)) / 100 or None


def _speeds(comparison: Comparison, row: Row) -> dict[str, str]:
    loads = row.loader not in BOUNDS
    return {
        "Loader": row.loader,
        "Alone": cells.speed(row, "alone") if loads else EMPTY,
        "Alone / stock": cells.ratio(comparison.ratio(row.loader, STOCK) if loads else None),
        "Alone / ffcv": cells.ratio(comparison.ratio(row.loader, FFCV) if loads else None),
        "Training": cells.speed(row, "training"),
        "Training / stock": cells.ratio(comparison.ratio(row.loader, STOCK, "training")),
        "Training / replay": _over_replay(comparison, row),
        "Waiting": cells.share(row.waiting),
    }


def _over_replay(comparison: Comparison, row: Row) -> str:
    interval = median_interval(row.replay_ratios)
    text = cells.ratio(comparison.ratio(row.loader, REPLAY, "training"))
    return f"{text} ({interval[0]:.2f} to {interval[1]:.2f})" if interval else text


def _learning(row: Row, target: float | None) -> dict[str, str]:
    return {
        "Loader": row.loader,
        "Seeds": str(len(row.trainings)),
        "Train (running)": cells.accuracy(row.accuracy("running_accuracy")),
        "Train (re-evaluated)": cells.accuracy(row.accuracy("train_accuracy")),
        "Validation": cells.accuracy(row.accuracy()),
        "Top-5": cells.accuracy(row.accuracy("val_top5")),
        f"Time to {100 * (target or 0):g}%": cells.seconds(row.seconds_to(target) if target else None),
    }
