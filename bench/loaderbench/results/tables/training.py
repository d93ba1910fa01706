"""The tables of an experiment that trains a model."""

import math
from itertools import combinations

from loaderbench.results.manifest import BOUNDS, FFCV, REPLAY, STOCK
from loaderbench.results.rows import Comparison, Row
from loaderbench.results.rules.accuracy import TOLERANCE
from loaderbench.results.statistics import median_interval
from loaderbench.results.tables import cells
from loaderbench.results.tables.document import EMPTY, Block, Bullets, table_of

NEAR_REPLAY = 0.9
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
        Bullets([*_bottleneck(comparison), *_agreement(comparison)]),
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


def _bottleneck(comparison: Comparison) -> list[str]:
    loaders = [loader for loader in comparison.rows if loader not in BOUNDS]
    fed = [loader for loader in loaders if (comparison.ratio(loader, REPLAY, "training") or 0) >= NEAR_REPLAY]
    if not fed:
        return []
    return [f"The model is the bottleneck with {', '.join(fed)}: training is within {1 - NEAR_REPLAY:.0%} of replay."]


def _agreement(comparison: Comparison) -> list[str]:
    """Whether every pair of loaders is within the tolerance, or within three standard errors if that is more."""
    found = {name: value for name, row in comparison.rows.items() if name not in BOUNDS and (value := row.accuracy())}
    apart, gaps = [], []
    for (first, a), (second, b) in combinations(found.items(), 2):
        gaps.append(round(abs(a.mean - b.mean), 9))
        if gaps[-1] > max(TOLERANCE, 3 * math.hypot(a.standard_error or 0, b.standard_error or 0)):
            apart.append(f"{first} and {second}")
    if not gaps:
        return []
    rule = f"{100 * TOLERANCE:g} points or three standard errors"
    verdict = f"{'; '.join(apart)} differ by more than {rule}" if apart else f"all agree within {rule}"
    if any(value.standard_error is None for value in found.values()):
        verdict = "one seed cannot tell that from chance"
    return [f"The widest gap in validation accuracy is {100 * max(gaps):.1f} points: {verdict}."]
