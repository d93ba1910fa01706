"""The tables of when preparing pays, and of where each rank's time goes."""

import math
from collections.abc import Sequence

from loaderbench.markdown import EMPTY, Block, Bullets, Table, table_of
from loaderbench.reporting.answers.break_even import BreakEven, break_evens, is_weighed
from loaderbench.reporting.answers.profiles import rank_parts, straggler_sentence, stragglers
from loaderbench.reporting.rows import Comparison
from loaderbench.reporting.tables import cells

LEGEND = (
    "A step breaks even after its cost over the time saved in each epoch: of training where there is some, else of "
    "loading alone. The cost of starting is the first batch's time beyond the alternative's."
)


def break_even_table(comparisons: Sequence[Comparison], everything: Sequence[Comparison]) -> Table:
    rows = [
        {
            "Run": each.row.name,
            "Step": each.step,
            "Against": each.versus,
            "Cost": cells.seconds(each.cost),
            "Saves an epoch": cells.seconds(each.saving) if each.saving > 0 else EMPTY,
            "Breaks even after": _epochs(each),
        }
        for item in comparisons
        if is_weighed(item)
        for each in break_evens(item, everything)
    ]
    return table_of(rows, labels=3)


def rank_blocks(comparison: Comparison) -> list[Block]:
    """Seconds an epoch. Nothing on one rank."""
    rows = [
        {"Loader": name, "Rank": f"{rank} (straggler)" if stragglers(row)[rank] else str(rank)}
        | {part: cells.seconds(seconds) for part, seconds in parts.items()}
        for name, row in comparison.rows.items()
        for rank, parts in enumerate(rank_parts(row))
    ]
    sentences = [f"{name}: {text}" for name, row in comparison.rows.items() if (text := straggler_sentence(row))]
    return [table_of(rows, labels=2), Bullets(sentences)]


def _epochs(each: BreakEven) -> str:
    if not each.clear:
        return "no clear saving"
    return "never" if math.isinf(each.epochs) else f"{cells.digits(float(f'{each.epochs:.2g}'))} epochs"
