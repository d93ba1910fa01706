"""The tables of an experiment that times loaders alone on many cases."""

from collections.abc import Sequence
from statistics import median

from loaderbench.markdown import EMPTY, Block, Table, table_of
from loaderbench.reporting.rows import Comparison, every_row, is_peer
from loaderbench.reporting.tables import cells
from loaderbench.results.manifest import COPY, FFCV, OURS, PEERS, STOCK

LEGEND = (
    f"Ratios are the speed of {OURS} over the other's. Where whole epochs would take too long, equal steady windows "
    "stand for them."
)
COPY_LEGEND = "Copy only fills batches of the same shape: it is the ceiling."


def ratio_summary(comparisons: Sequence[Comparison]) -> Table:
    rows = []
    for rival, label in _rivals(comparisons).items():
        ratios = sorted((ratio, item.case) for item in comparisons if (ratio := item.ratio(OURS, rival)) is not None)
        if ratios:
            rows.append(
                {
                    "Speed over": label,
                    "Worst case": ratios[0][1],
                    "Worst": cells.ratio(ratios[0][0]),
                    "Median": cells.ratio(median(ratio for ratio, _ in ratios)),
                    "Best": cells.ratio(ratios[-1][0]),
                    "Cases": str(len(ratios)),
                }
            )
    return table_of(rows, labels=2)


def loading_blocks(comparisons: Sequence[Comparison]) -> list[Block]:
    rivals = _rivals(comparisons)
    speeds = [
        {"Case": item.case, "Path": ", ".join(item.rows[OURS].tags if OURS in item.rows else []) or EMPTY}
        | {name: EMPTY if row.status == "unavailable" else cells.speed(row, "alone") for name, row in item.rows.items()}
        | {f"Over {label}": cells.ratio(item.ratio(OURS, rival)) for rival, label in rivals.items()}
        for item in comparisons
    ]
    # Costs belong beside the speeds where they are weighed: when a loader's peak memory was measured.
    weighed = [item for item in comparisons if any(row.figure("peak_memory_bytes") for row in item.rows.values())]
    costs = [{"Case": row.case, "Loader": row.loader} | cells.costs(row) for row in every_row(weighed) if row.cases]
    return [table_of(speeds, labels=2), table_of(costs, labels=2)]


def _rivals(comparisons: Sequence[Comparison]) -> dict[str, str]:
    has_others = any(row.cases and is_peer(row.loader) and row.loader != FFCV for row in every_row(comparisons))
    return {STOCK: STOCK, FFCV: FFCV} | ({PEERS: "fastest peer"} if has_others else {}) | {COPY: COPY}
