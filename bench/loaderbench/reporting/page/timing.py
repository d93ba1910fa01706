"""Where an epoch's time goes, for each loader and for each rank."""

from collections.abc import Mapping, Sequence

from loaderbench.reporting.answers import profiles
from loaderbench.reporting.page import plots
from loaderbench.reporting.page.blocks import Chart, Section
from loaderbench.reporting.page.canvas import PURPLE, RED
from loaderbench.reporting.page.panels import Panel
from loaderbench.reporting.rows import Comparison, every_row
from loaderbench.reporting.tables import cells

PART_COLOURS = dict(
    zip([*profiles.PARTS.values(), profiles.REST], ("#7c9cc4", RED, "#c9a400", PURPLE, "#b3aca3"), strict=True)
)


def profile_section(panels: Sequence[Panel]) -> Section:
    charts = []
    for panel in panels:
        rows = {name: parts for name, row in panel.rows.items() if (parts := profiles.epoch_parts(row))}
        if rows:
            floor = profiles.replay_floor(panel.comparison) if panel.comparison else None
            charts.append(_chart(panel.title, rows, floor))
    intro = (
        "One epoch, without start-up and evaluation. Replay trains on cached batches, so whatever lies beyond its line "
        "is the loader's cost. A loader that takes cores from the model also lengthens the step."
    )
    return Section("Time profile", intro, charts)


def rank_section(comparisons: Sequence[Comparison]) -> Section:
    charts = []
    for row in every_row(comparisons):
        slowest = profiles.stragglers(row)
        ranks = {f"rank {n}{', straggler' * (n in slowest)}": parts for n, parts in enumerate(profiles.rank_parts(row))}
        if ranks:
            charts.append(_chart(row.name, ranks, note=profiles.straggler_sentence(row)))
    intro = "Ranks meet at every step, so all go at the pace of the straggler: the one that waits least for the others."
    return Section("Ranks", intro, charts)


def _chart(title: str, rows: Mapping[str, Mapping[str, float]], floor: float | None = None, note: str = "") -> Chart:
    used = {part: colour for part, colour in PART_COLOURS.items() if any(parts[part] for parts in rows.values())}
    level = f"Replay floor, {cells.seconds(floor)}" if floor else ""
    return Chart(title, "seconds an epoch", plots.stacks(rows, used, cells.seconds, floor), used, note, level)
