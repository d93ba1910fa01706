"""The answer of an experiment that times cold and warm starts."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from loaderbench.reporting.answers.wording import (
    Answer,
    Tone,
    noisy_answer,
)
from loaderbench.reporting.estimate import Estimate
from loaderbench.reporting.rows import CaseRows
from loaderbench.reporting.tables import cells
from loaderbench.results.manifest import OURS, Measure

STARTS: dict[Measure, str] = {"cold_start_seconds": "cold", "warm_start_seconds": "warm"}


def has_starts(comparison: CaseRows) -> bool:
    return len(_times(comparison, "cold_start_seconds")) > 1


def starts_answer(comparisons: Sequence[CaseRows]) -> Answer:
    """Such cases time the epochs only briefly, so their speeds rank nothing."""
    timed = [(item, measure) for item in comparisons for measure in STARTS if len(_times(item, measure)) > 1]
    causes = [found.noise for item, measure in timed for found in _times(item, measure).values() if found.noise]
    if causes:
        return noisy_answer(comparisons, "cold_start_seconds", causes[0])
    winners: dict[str, list[str | None]] = defaultdict(list)
    figures, points = {}, []
    for item, measure in timed:
        times = _times(item, measure)
        first, *others = times
        clear = all(_sooner(item, first, other, measure) for other in others)
        winners[STARTS[measure]].append(first if clear else None)
        label = f"{STARTS[measure]} start" + f", {item.case}" * (len(comparisons) > 1)
        figures[f"{label}: {first}"] = cells.seconds(times[first].value)
        said = ", ".join(f"{name} {cells.seconds(found.value)}" for name, found in times.items())
        ahead = [name for name in times if OURS in times and _sooner(item, name, OURS, measure)]
        points.append(
            f"{label[0].upper()}{label[1:]}: {said}." + f" {OURS} loses to {cells.listed(ahead)}." * bool(ahead)
        )
    headline = "; ".join(_clause(kind, names) for kind, names in winners.items())
    points.append(
        "A start lasts until a new process's first batch: cold with an empty compile cache, warm with a full one."
    )
    tone: Tone = "clear" if all(name for names in winners.values() for name in names) else "unsure"
    shown = dict(list(figures.items())[:4])
    return Answer(comparisons[0].experiment, headline, tone, shown, points, comparisons, measure="cold_start_seconds")


def _times(comparison: CaseRows, measure: Measure) -> dict[str, Estimate]:
    """The soonest first."""
    found = {name: seconds for name, row in comparison.loaders.items() if (seconds := row.estimate(measure))}
    return dict(sorted(found.items(), key=lambda item: item[1].value))


def _sooner(comparison: CaseRows, loader: str, versus: str, measure: Measure) -> bool:
    ratio = comparison.estimate(loader, versus, measure)
    return ratio is not None and ratio.below(1)


def _clause(kind: str, winners: Sequence[str | None]) -> str:
    """`winners` has None for each case with no clear one."""
    for name, wins in Counter(filter(None, winners)).most_common(1):
        return f"{name} starts soonest when {kind}" + f" in {wins} of {len(winners)} cases" * (len(winners) > 1)
    return f"no loader starts clearly soonest when {kind}"
