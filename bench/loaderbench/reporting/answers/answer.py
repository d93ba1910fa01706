"""Each experiment's result in one sentence, with no more certainty than the measurements give."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from loaderbench.reporting.answers.loading import loading_answer, speed_ups, typical
from loaderbench.reporting.answers.profiles import straggler_sentence
from loaderbench.reporting.answers.ranking import rank, well_fed
from loaderbench.reporting.answers.starts import has_starts, starts_answer
from loaderbench.reporting.answers.training import training_answer
from loaderbench.reporting.answers.wording import (
    Answer,
    Tone,
)
from loaderbench.reporting.estimate import TOO_NOISY
from loaderbench.reporting.rows import CaseRows, by_experiment, every_row
from loaderbench.reporting.rules.metrics import against_bounds, claim_of
from loaderbench.reporting.series import metric_series
from loaderbench.reporting.tables import cells
from loaderbench.results.manifest import BOUNDS

__all__ = ["Answer", "Tone", "answers", "speed_ups", "typical"]

MOST_CLAIMS = 8


def answers(comparisons: Sequence[CaseRows]) -> list[Answer]:
    """One for each experiment that compares loaders, then the notebook's claims. Never empty."""
    found, lone = [], []
    for items in by_experiment(comparisons).values():
        trained = next((item for item in items if len(rank(item, "training").speeds) > 1), None)
        timed = [item for item in items if len(rank(item, "alone").speeds) > 1]
        if trained:
            found.append(_with_gaps(training_answer(trained), items))
        elif started := [item for item in items if has_starts(item)]:
            found.append(_with_gaps(starts_answer(started), items))
        elif timed:
            found.append(_with_gaps(loading_answer(timed), items))
        else:
            lone += items
    found += _claims(comparisons)
    unfinished = list(dict.fromkeys(row.experiment for row in every_row(lone) if row.failures))
    if found and unfinished:  # or the answers of the rest would pass for the whole
        found.insert(0, Answer("Incomplete", f"Runs of {cells.listed(unfinished)} failed or are missing", "bad"))
    return found or [_with_gaps(_uncompared(lone), lone)]


def _claims(comparisons: Sequence[CaseRows]) -> list[Answer]:
    claimed = [item for item in metric_series(comparisons) if claim_of(item.definition)]
    doubts = [finding for finding in map(against_bounds, claimed) if finding.verdict != "pass"]
    alike, figures = defaultdict(list), {}
    for item in (each for each in claimed if not each.noise):
        alike[f"{item.name} (claimed: {claim_of(item.definition)})"].append(item)
    for name, items in list(alike.items())[:MOST_CLAIMS]:
        means, experiments = sorted(item.sample.mean for item in items), {item.row.experiment for item in items}
        is_particular = len(experiments) == 1 < len(by_experiment(comparisons))
        ends = (cells.own_figure(mean, items[0].definition.percent) for mean in (means[0], means[-1]))
        figures[f"{items[0].row.experiment}: " * is_particular + name] = " to ".join(dict.fromkeys(ends))
    checks = cells.counted(len(claimed), "check")
    headline = f"The notebook's own claims hold in {len(claimed) - len(doubts)} of {checks}"
    if noisy := sum(bool(item.noise) for item in claimed):
        headline += f"; it is {TOO_NOISY} in {noisy}"
    points = [f"{finding.subject}: {finding.message.rstrip('.')}." for finding in doubts]
    tone: Tone = "bad" if len(doubts) > noisy else "unsure" if noisy else "clear"
    return [Answer("Claims", headline, tone, figures, points)] if claimed else []


def _uncompared(comparisons: Sequence[CaseRows]) -> Answer:
    rows = [row for row in every_row(comparisons) if row.records and row.loader not in BOUNDS]
    if not rows:
        return Answer("No result", "No loader was measured", "bad")
    figures = {}
    for row in rows[:4]:
        measure = "training" if row.trainings else "alone"
        if speed := row.estimate(measure):
            figures[f"{row.unit} a second: {row.name}"] = TOO_NOISY if speed.noise else cells.digits(speed.value)
    points = [f"{item.experiment}: the model is the bottleneck." for item in comparisons if well_fed(item)]
    points += [f"{row.name}: {text}" for row in rows if (text := straggler_sentence(row))]
    loaders = list(dict.fromkeys(row.loader for row in rows))
    headline = f"Only {loaders[0]} was measured" if len(loaders) == 1 else "No experiment timed two loaders"
    return Answer("No comparison", headline, "unsure", figures, points)


def _with_gaps(answer: Answer, comparisons: Sequence[CaseRows]) -> Answer:
    rows = list(every_row(comparisons))
    failed = list(dict.fromkeys(row.loader for row in rows if row.failures))
    measured = {row.loader for row in rows if row.records}
    absent = list(dict.fromkeys(row.loader for row in rows if row.loader not in (*measured, *failed)))
    points = [f"Incomplete: runs of {cells.listed(failed)} failed or are missing."] if failed else []
    points += [*answer.points, f"{cells.listed(absent)} could not run here."] if absent else answer.points
    return replace(answer, points=points, tone="bad" if failed else answer.tone)
