"""An answer, and the phrases that answers of every kind share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from loaderbench.reporting.answers.ranking import Ranking, clearly_faster
from loaderbench.reporting.estimate import NOISE_FIX, TOO_NOISY, undisturbed
from loaderbench.reporting.rows import CaseRows, every_row
from loaderbench.reporting.tables import cells
from loaderbench.results.manifest import Measure

VERBS = {"training": "train", "alone": "load", "cold_start_seconds": "start"}
Tone = Literal["clear", "unsure", "bad"]


@dataclass(frozen=True)
class Answer:
    subject: str
    headline: str
    tone: Tone
    figures: dict[str, str] = field(default_factory=dict)  # what it is -> the figure
    points: Sequence[str] = ()
    comparisons: Sequence[CaseRows] = ()  # those that it ranks
    fastest: str = ""  # empty if it is too noisy to tell
    noise: str = ""  # why it is
    measure: Measure = "alone"  # what it ranks by


def noisy_answer(comparisons: Sequence[CaseRows], measure: Measure, cause: str) -> Answer:
    headline = f"{TOO_NOISY.capitalize()} which loader {VERBS[measure]}s fastest"
    points = [f"{cause[0].upper()}{cause[1:]}. {NOISE_FIX}"]
    return Answer(comparisons[0].experiment, headline, "unsure", {}, points, comparisons, noise=cause, measure=measure)


def with_interval(comparison: CaseRows, loader: str, versus: str, measure: Measure) -> str:
    ratio = comparison.estimate(loader, versus, measure)
    assert ratio is not None  # both were ranked
    ends = f"{cells.ratio(ratio.low)} to {cells.ratio(ratio.high)}"
    return f"{loader} over {versus}: {cells.ratio(ratio.value)}, with a 95% interval of {ends}."


def left_out(comparisons: Sequence[CaseRows], measure: Measure) -> list[str]:
    """Disturbed rounds of loaders that have sound ones too."""
    rounds = [row.readings(measure) for item in comparisons for row in item.loaders.values()]
    causes = [each.disturbance for found in rounds if undisturbed(found) for each in found.values() if each.disturbance]
    count = "One disturbed measurement is" if len(causes) == 1 else f"{len(causes)} disturbed measurements are"
    return [f"{count} left out: {causes[0]}."] if causes else []


def lead(comparison: CaseRows, ranking: Ranking, measure: Measure) -> str:
    reference, verb = ranking.reference, VERBS[measure]
    if ranking.equalled:
        return f"Inconclusive: no loader {verb}s clearly faster than {ranking.equalled}"
    rows = comparison.rows
    leaders = [name for name in ranking.leaders if clearly_faster(rows[name], rows[reference], measure)]
    high, low = (cells.ratio(comparison.ratio(name, reference, measure)) for name in (leaders[0], leaders[-1]))
    if len(leaders) == 1:
        return f"{leaders[0]} {verb}s {high} as fast as {reference}"
    return f"{cells.listed(leaders)} {verb} {high if high == low else f'{low} to {high}'} as fast as {reference}"


def with_keeping(answer: Answer) -> Answer:
    """A speed that needs something kept from an earlier epoch says so."""
    keeping = [row for row in every_row(answer.comparisons) if row.kept]
    if not keeping or answer.noise:
        return answer
    kept = {
        row.loader: [each for other in keeping if other.loader == row.loader for each in other.kept] for row in keeping
    }
    said = "; ".join(f"{loader} keeps {cells.listed(list(dict.fromkeys(things)))}" for loader, things in kept.items())
    points = [f"These speeds are from the second epoch on: {said}.", *answer.points]
    return replace(answer, headline=f"{answer.headline} (later epochs)", points=points)


def ties(ranking: Ranking) -> list[str]:
    fix = "More seeds, or a quieter machine, may rank them."
    return [f"The noise is larger than the gap between {cells.listed(ranking.leaders)}. {fix}"] * (
        len(ranking.leaders) > 1
    )
