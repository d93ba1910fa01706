"""The answers that open a report, with what a reader must know beside each: goals, the fallback, and where to go on."""

from collections.abc import Sequence
from dataclasses import replace

from loaderbench.reporting.answers.answer import Answer, answers
from loaderbench.reporting.rows import CaseRows, every_row
from loaderbench.reporting.tables import cells, goals
from loaderbench.results.manifest import OURS, Manifest

MOST_NAMED = 3
# For each bundled suite of loaders alone, those that train on the same kind of data.
TRAINING_SUITES = {
    "photos": ("imagenette", "decode_once"),
    "remote": ("imagenette", "decode_once"),
    "pipelines": ("timm_recipe", "decode_once"),
    "fallback": ("timm_recipe",),
    "breadth": ("cifar10", "imagenette"),
    "transforms": ("cifar10",),
    "avx2": ("cifar10", "imagenette"),
    "graph_speed": ("graph_training",),
}


def opening_answers(manifest: Manifest, comparisons: Sequence[CaseRows]) -> list[Answer]:
    short = [each for each in goals.shortfalls(manifest.floors, comparisons) if each.is_warned_of]
    found = [_with_goals(_with_path(answer), short) for answer in answers(comparisons)]
    if short:
        found.append(_goal_answer(manifest, comparisons, short))
    return found


def training_suites(manifest: Manifest, comparisons: Sequence[CaseRows]) -> tuple[str, ...]:
    return () if any(item.trains for item in comparisons) else TRAINING_SUITES.get(manifest.suite, ())


def way_to_training(manifest: Manifest, comparisons: Sequence[CaseRows]) -> str:
    commands = [f"“loaderbench run {name}”" for name in training_suites(manifest, comparisons)]
    gain = "A faster loader speeds training up only as far as the model waits for it."
    return f"{gain} For the gain in training on such data, see {cells.listed(commands)}." if commands else ""


def _with_path(answer: Answer) -> Answer:
    rows = [row for row in every_row(answer.comparisons) if row.loader == OURS and row.cases]
    cases = [row.case for row in rows if cells.is_unfused(row)]
    if not cases:
        return answer
    where = ""
    if len(rows) > 1:
        where = " in every case" if len(cases) == len(rows) else f" in {len(cases)} of {len(rows)} cases"
        where += f" ({'; '.join(cases)})" * (len(cases) < len(rows) and len(cases) <= MOST_NAMED)
    point = f"{OURS} ran unfused{where}: on its fallback, or with a step that it cannot compile."
    return replace(answer, points=[point, *answer.points])


def _with_goals(answer: Answer, short: Sequence[goals.Shortfall]) -> Answer:
    experiments = {item.experiment for item in answer.comparisons}
    if not (own := [each for each in short if each.experiment in experiments]):
        return answer
    tone = "unsure" if answer.tone == "clear" else answer.tone
    return replace(answer, tone=tone, points=[*answer.points, *_sentences(own)])


def _goal_answer(manifest: Manifest, comparisons: Sequence[CaseRows], short: Sequence[goals.Shortfall]) -> Answer:
    tally = goals.tally(manifest.floors, comparisons)
    order = sorted(tally, key=lambda verdict: (verdict != "missed", verdict == "met", verdict != goals.SHORT))
    parts = [f"{tally[verdict]} {'is' if tally[verdict] == 1 else 'are'} {verdict}" for verdict in order]
    headline = f"Of {tally.total()} goals, {cells.listed(parts)}" if tally.total() > 1 else f"The goal is {order[0]}"
    return Answer("Goals", headline, "bad" if tally["missed"] else "unsure", points=_sentences(short))


def _sentences(short: Sequence[goals.Shortfall]) -> list[str]:
    rest = len(short) - MOST_NAMED
    more = [f"The table of goals has {cells.counted(rest, 'more such row')}."] if rest > 0 else []
    return [*(each.sentence for each in short[:MOST_NAMED]), *more]
