"""The tables that compare an experiment's loaders: in training, alone, and by what they cost."""

import math
from collections.abc import Mapping, Sequence

from loaderbench.markdown import EMPTY, Block, Bullets, Table, table_of
from loaderbench.reporting.answers.answer import answers
from loaderbench.reporting.answers.loading import speed_ups, typical
from loaderbench.reporting.answers.profiles import rank_parts, straggler_sentence, stragglers
from loaderbench.reporting.answers.ranking import accuracy_pairs
from loaderbench.reporting.equivalence import Equivalence
from loaderbench.reporting.rows import CaseRows, Row, by_experiment, every_row, is_peer
from loaderbench.reporting.tables import cells
from loaderbench.reporting.tables.costs import cost_cells
from loaderbench.results.manifest import BOUNDS, COPY, FFCV, OURS, PEERS, REPLAY, STOCK

TRAINING_LEGEND = (
    "A model's step is faster in one process than in the next. So where a loader was timed against replay in adjacent "
    "blocks of steps, its training speed is that ratio, at most 1, times one speed of replay for the whole experiment. "
    "Otherwise it is that of its epochs. Waiting is the share of the training loop spent on the next batch, over "
    "all epochs. Accuracy is the mean over seeds after the last epoch ± a 95% interval, in points; its gap pairs the "
    "seeds, and has a 90% interval. Time to a target is up to the end of the epoch that reaches it, without evaluation."
)
LOADING_LEGEND = (
    "Where whole epochs would take too long, equal steady windows stand for them. Typically is the geometric mean over "
    "the cases."
)


def training_blocks(comparison: CaseRows, target: float | None, everything: Sequence[CaseRows]) -> list[Block]:
    loaders = [row for row in comparison.loaders.values() if row.records]
    return [
        table_of([_speeds(comparison, row) for row in comparison.rows.values()], labels=2),
        table_of([_learning(comparison, row, target) for row in loaders]),
        table_of([{"Loader": row.loader} | cost_cells(row, everything) for row in loaders]),
        *rank_blocks(comparison),
    ]


def common_accuracy(comparison: CaseRows) -> float | None:
    """The highest whole percent that every run reached: the target when the suite names none."""
    trainings = [training for row in comparison.loaders.values() for training in row.trainings.values()]
    best = [max(epoch.val_accuracy or 0 for epoch in training.epochs) for training in trainings]
    return math.floor(round(100 * min(best, default=0), 6)) / 100 or None


def _speeds(comparison: CaseRows, row: Row) -> dict[str, str]:
    name = row.loader
    alone = {
        "Alone / stock": cells.estimate(comparison.estimate(name, STOCK)),
        "Alone / ffcv": cells.estimate(comparison.estimate(name, FFCV)),
        "Alone": cells.speed(row, "alone"),
    }
    return {
        "Loader": name,
        "Path": cells.path(row),
        "Training / stock": cells.estimate(comparison.estimate(name, STOCK, "training")),
        "Training / replay": cells.estimate(None if name == REPLAY else comparison.estimate(name, REPLAY, "training")),
        "Training": cells.speed(row, "training"),
        "Waiting": cells.marked(cells.share(row.waiting), row.epochs_noise),
    } | (dict.fromkeys(alone, EMPTY) if name in BOUNDS else alone)


def _learning(comparison: CaseRows, row: Row, target: float | None) -> dict[str, str]:
    pairs = accuracy_pairs(comparison)
    versus = next((versus for _, versus in pairs), STOCK)
    speed = row.estimate("training")
    time = cells.seconds(row.seconds_to(target) if target else None)
    return {
        "Loader": row.loader,
        "Seeds": str(len(row.trainings)),
        "Train (running)": cells.accuracy(row.accuracy("running_accuracy")),
        "Train (re-evaluated)": cells.accuracy(row.accuracy("train_accuracy")),
        "Validation accuracy": cells.accuracy(row.accuracy()),
        f"Gap to {versus}": _gap(pairs.get((row.loader, versus))),
        "Top-5": cells.accuracy(row.accuracy("val_top5")),
        f"Time to {100 * (target or 0):g}%": cells.marked(time, speed.noise if speed else ""),
    }


def _gap(found: Equivalence | None) -> str:
    if found is None:
        return EMPTY
    gap = f"{100 * found.gap:+.2f} points"
    if found.interval is None:
        return gap
    return f"{gap} ({100 * (found.gap - found.interval):+.2f} to {100 * (found.gap + found.interval):+.2f})"


def rank_blocks(comparison: CaseRows) -> list[Block]:
    """Seconds an epoch. Nothing on one rank."""
    rows = [
        {"Loader": name, "Rank": f"{rank} (straggler)" if stragglers(row)[rank] else str(rank)}
        | {part: cells.marked(cells.seconds(seconds), row.epochs_noise) for part, seconds in parts.items()}
        for name, row in comparison.rows.items()
        for rank, parts in enumerate(rank_parts(row))
    ]
    sentences = [f"{name}: {text}" for name, row in comparison.rows.items() if (text := straggler_sentence(row))]
    return [table_of(rows, labels=2), Bullets(sentences)]


def ratio_summary(comparisons: Sequence[CaseRows]) -> Table:
    """Experiment by experiment, as the answers are, over the cases that are not too noisy."""
    rows = []
    for experiment, items in by_experiment(comparisons).items():
        for title, pair in _ratio_columns(items).items():
            found = {item.case: ratio for item in items if (ratio := item.estimate(*pair)) and not ratio.noise}
            if cases := sorted(found, key=lambda case: found[case].value):
                rows.append(
                    {
                        "Experiment": experiment,
                        "Speed": title,
                        "Worst case": cases[0],
                        "Worst": cells.estimate(found[cases[0]]),
                        "Typically": cells.estimate(typical(items, *pair)),
                        "Best": cells.estimate(found[cases[-1]]),
                        "Cases": str(len(cases)),
                    }
                )
    return table_of(rows, labels=3)


def loading_blocks(
    comparisons: Sequence[CaseRows], verdicts: Mapping[str, str], everything: Sequence[CaseRows]
) -> list[Block]:
    """Ratios stand before speeds. `verdicts` are those of the rows that fall short of a goal, by row name."""
    columns = _ratio_columns(comparisons)
    order = next(iter(columns), "")
    ordered = sorted(comparisons, key=lambda item: (order and item.ratio(*columns[order])) or math.inf)
    speeds = [
        {"Case": item.case, "Path": cells.path(item.rows.get(OURS))}
        | {title: cells.estimate(item.estimate(*pair)) for title, pair in columns.items()}
        | {"Goal": next((verdicts[row.name] for row in item.rows.values() if row.name in verdicts), EMPTY)}
        | {name: EMPTY if row.status == "unavailable" else cells.speed(row, "alone") for name, row in item.rows.items()}
        for item in ordered
    ]
    caption = f"Ratios of speed, then {comparisons[0].unit} a second for each loader alone." if comparisons else ""
    caption += f" The lowest {order} comes first." if order and len(comparisons) > 1 else ""
    # Costs belong beside the speeds where they are weighed: when a loader's peak memory was measured.
    weighed = [item for item in comparisons if any(row.figure("peak_memory_bytes") for row in item.rows.values())]
    costs = [
        {"Case": row.case, "Loader": row.loader} | cost_cells(row, everything)
        for row in every_row(weighed)
        if row.cases
    ]
    return [caption, table_of(speeds, labels=2), table_of(costs, labels=2)]


def gil_table(comparisons: Sequence[CaseRows]) -> Table:
    rows = [
        {
            "Case": row.case,
            "Loader": row.loader,
            "Microseconds an image": cells.digits(1e6 / speed),
            "Of them under the GIL": cells.digits(1e6 * held),
            "Most images a second in one process": cells.digits(1 / held) if held else EMPTY,
        }
        for row in every_row(comparisons)
        if (held := row.figure("gil_seconds")) is not None and (speed := row.figure("alone"))
    ]
    return table_of(rows, labels=2)


def _ratio_columns(comparisons: Sequence[CaseRows]) -> dict[str, tuple[str, str]]:
    """By title, the loader and its rival: those of the tensorized loader, and the pair that the answer names."""
    measured = {row.loader for row in every_row(comparisons) if row.cases}
    peers = sorted(filter(is_peer, measured))
    rivals = {name: name for name in (STOCK, FFCV, *peers[: len(peers) == 1]) if name in measured}
    rivals |= {PEERS: "fastest peer"} if len(peers) > 1 else {}
    rivals |= {COPY: COPY} if COPY in measured else {}
    columns = {f"{OURS} / {label}": (OURS, rival) for rival, label in rivals.items() if OURS in measured}
    fastest = next((answer.fastest for answer in answers(comparisons) if answer.fastest), OURS)
    for rival in list(speed_ups(comparisons, fastest))[:1]:
        columns[f"{fastest} / {rival}"] = fastest, rival
    return columns
