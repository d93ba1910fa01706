"""The answer of an experiment that trains: speed, the bottleneck, and accuracy."""

from collections.abc import Sequence
from dataclasses import replace

from loaderbench.reporting.answers.profiles import straggler_sentence
from loaderbench.reporting.answers.ranking import NEAR_REPLAY, accuracy_pairs, rank, well_fed
from loaderbench.reporting.answers.wording import (
    Answer,
    Tone,
    lead,
    left_out,
    noisy_answer,
    ties,
    with_interval,
    with_keeping,
)
from loaderbench.reporting.equivalence import Equivalence
from loaderbench.reporting.equivalence import points as in_points
from loaderbench.reporting.estimate import too_noisy
from loaderbench.reporting.rows import CaseRows
from loaderbench.reporting.tables import cells
from loaderbench.results.manifest import REPLAY


def training_answer(comparison: CaseRows) -> Answer:
    ranking = rank(comparison, "training")
    if ranking.noise:
        return _with_accuracy(noisy_answer([comparison], "training", ranking.noise), comparison, list(ranking.speeds))
    best, reference, tied = ranking.fastest, ranking.reference, ranking.equalled
    fed = well_fed(comparison)
    if tied in fed:
        headline = f"The model is the bottleneck: no loader trains clearly faster than {tied}"
    else:
        headline = lead(comparison, ranking, "training")
    figures = {
        f"{best} over {reference}, in training": cells.estimate(comparison.estimate(best, reference, "training"))
    }
    alone = rank(comparison, "alone")
    if len(alone.speeds) > 1 and not alone.noise:
        ratio = comparison.estimate(alone.fastest, alone.reference)
        figures[f"{alone.fastest} over {alone.reference}, loader alone"] = cells.estimate(ratio)
    of_replay = comparison.estimate(best, REPLAY, "training")
    if of_replay and not of_replay.noise:
        paired = ", in adjacent steps" * bool(comparison.replay_speed)
        figures[f"{best} over replay{paired}"] = cells.share(of_replay.value)
    points = [with_interval(comparison, best, reference, "training"), *ties(ranking)]
    waiter = comparison.rows[tied or reference]
    if fed:
        near = f"training is within {1 - NEAR_REPLAY:.0%} of replay, which loads nothing"
        points.append(f"The model is the bottleneck with {cells.listed(fed)}: {near}.")
    elif of_replay and of_replay.below(NEAR_REPLAY):
        points.append(f"Every loader holds training back: {best} reaches {of_replay.value:.0%} of the speed of replay.")
    elif waiter.waiting is not None and not waiter.epochs_noise:
        points.append(f"With {waiter.loader}, the model waits for data {cells.share(waiter.waiting)} of the time.")
    points += [f"Loading alone: {too_noisy(alone.noise)}"] if alone.noise else []
    points += left_out([comparison], "training")
    points += [f"{best}: {text}" for text in [straggler_sentence(comparison.rows[best])] if text]
    tone: Tone = "unsure" if tied else "clear"
    answer = Answer(comparison.experiment, headline, tone, figures, points, [comparison], best, measure="training")
    return _with_accuracy(with_keeping(answer), comparison, [*ranking.leaders, reference])


def _with_accuracy(answer: Answer, comparison: CaseRows, named: Sequence[str]) -> Answer:
    """The headline speaks of the loaders that it names, and of any that differs. Load does not change accuracy."""
    pairs = accuracy_pairs(comparison)
    if not pairs:
        return replace(answer, points=[*answer.points, "Validation accuracy was not compared."])
    points = [f"Accuracy of {name} against {versus}: {found.sentence}." for (name, versus), found in pairs.items()]
    shown = [found for pair, found in pairs.items() if pair[0] in named]
    clause, tone = _accuracy_clause(shown or list(pairs.values()), answer)
    if any(found.verdict == "differs" for found in pairs.values()):
        clause, tone = ", but accuracy differs", "bad"
    widest = max(abs(found.gap) for found in pairs.values())
    figures = answer.figures | {"widest gap in accuracy": f"{100 * widest:.1f} points"}
    return replace(
        answer, headline=answer.headline + clause, tone=tone, figures=figures, points=[*answer.points, *points]
    )


def _accuracy_clause(pairs: Sequence[Equivalence], answer: Answer) -> tuple[str, Tone]:
    margin = in_points(pairs[0].margin)
    if all(found.verdict == "same" for found in pairs):
        joint = ", to the same accuracy" if answer.tone == "clear" else "; accuracy is the same"
        return f"{joint} within {margin}", answer.tone
    if any(found.supported is None for found in pairs):
        return "; accuracy is not settled", "unsure"
    supported = in_points(max(found.supported or 0 for found in pairs))
    return f"; accuracy is not settled within {margin}, only within {supported}", "unsure"
