"""Each experiment's result in one sentence, with no more certainty than the measurements give."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Literal

from loaderbench.reporting.answers.profiles import straggler_sentence
from loaderbench.reporting.answers.ranking import NEAR_REPLAY, Ranking, accuracy_pairs, clearly_faster, rank, well_fed
from loaderbench.reporting.equivalence import Equivalence
from loaderbench.reporting.equivalence import points as in_points
from loaderbench.reporting.estimate import NOISE_FIX, TOO_NOISY, too_noisy, undisturbed
from loaderbench.reporting.rows import CaseRows, by_experiment, every_row
from loaderbench.reporting.rules.metrics import against_bounds, claim_of
from loaderbench.reporting.series import metric_series
from loaderbench.reporting.tables import cells
from loaderbench.results.manifest import BOUNDS, REPLAY, STOCK, Measure

MOST_CLAIMS = 8
VERBS = {"training": "train", "alone": "load"}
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


def answers(comparisons: Sequence[CaseRows]) -> list[Answer]:
    """One for each experiment that compares loaders, then the notebook's claims. Never empty."""
    found, lone = [], []
    for items in by_experiment(comparisons).values():
        trained = next((item for item in items if len(rank(item, "training").speeds) > 1), None)
        timed = [item for item in items if len(rank(item, "alone").speeds) > 1]
        if trained or timed:
            found.append(_with_gaps(_with_keeping(_training(trained) if trained else _loading(timed)), items))
        else:
            lone += items
    found += _claims(comparisons)
    unfinished = list(dict.fromkeys(row.experiment for row in every_row(lone) if row.failures))
    if found and unfinished:  # or the answers of the rest would pass for the whole
        found.insert(0, Answer("Incomplete", f"Runs of {_listed(unfinished)} failed or are missing", "bad"))
    return found or [_with_gaps(_uncompared(lone), lone)]


def _training(comparison: CaseRows) -> Answer:
    ranking = rank(comparison, "training")
    if ranking.noise:
        return _with_accuracy(_too_noisy([comparison], "training", ranking.noise), comparison, list(ranking.speeds))
    best, reference, tied = ranking.fastest, ranking.reference, ranking.equalled
    fed = well_fed(comparison)
    if tied in fed:
        headline = f"The model is the bottleneck: no loader trains clearly faster than {tied}"
    else:
        headline = _lead(comparison, ranking, "training")
    figures = {f"{best} over {reference}, in training": cells.ratio(comparison.ratio(best, reference, "training"))}
    alone = rank(comparison, "alone")
    if len(alone.speeds) > 1 and not alone.noise:
        ratio = comparison.ratio(alone.fastest, alone.reference)
        figures[f"{alone.fastest} over {alone.reference}, loader alone"] = cells.ratio(ratio)
    of_replay = comparison.estimate(best, REPLAY, "training")
    if of_replay and not of_replay.noise:
        paired = ", in adjacent steps" * bool(comparison.rows[best].replay_ratios)
        figures[f"{best} over replay{paired}"] = cells.share(of_replay.value)
    points = [_with_interval(comparison, best, reference, "training"), *_ties(ranking)]
    waiter = comparison.rows[tied or reference]
    if fed:
        points.append(
            f"The model is the bottleneck with {_listed(fed)}: training is within {1 - NEAR_REPLAY:.0%} of replay, "
            "which no loader can beat."
        )
    elif of_replay and of_replay.below(NEAR_REPLAY):
        points.append(f"Every loader holds training back: {best} reaches {of_replay.value:.0%} of the speed of replay.")
    elif waiter.waiting is not None and not waiter.epochs_noise:
        points.append(f"With {waiter.loader}, the model waits for data {cells.share(waiter.waiting)} of the time.")
    points += [f"Loading alone: {too_noisy(alone.noise)}"] if alone.noise else []
    points += _left_out([comparison], "training")
    points += [f"{best}: {text}" for text in [straggler_sentence(comparison.rows[best])] if text]
    answer = Answer(comparison.experiment, headline, "unsure" if tied else "clear", figures, points, [comparison], best)
    return _with_accuracy(answer, comparison, [*ranking.leaders, reference])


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


def _too_noisy(comparisons: Sequence[CaseRows], measure: Measure, cause: str) -> Answer:
    headline = f"{TOO_NOISY.capitalize()} which loader {VERBS[measure]}s fastest"
    points = [f"{cause[0].upper()}{cause[1:]}. {NOISE_FIX}"]
    return Answer(comparisons[0].experiment, headline, "unsure", {}, points, comparisons, noise=cause)


def _loading(comparisons: Sequence[CaseRows]) -> Answer:
    rankings = {item.case: rank(item, "alone") for item in comparisons}
    causes = [ranking.noise for ranking in rankings.values() if ranking.noise]
    if 2 * len(causes) >= len(rankings):
        return _too_noisy(comparisons, "alone", causes[0])
    answer = _one_case(comparisons[0]) if len(comparisons) == 1 else _many_cases(comparisons, rankings)
    points = [f"{len(causes)} of the {len(rankings)} cases: {too_noisy(causes[0])}"] if causes else []
    points += _left_out(comparisons, "alone")
    points.append("The loaders ran alone, so this says nothing of accuracy, or of the gain in training.")
    return replace(answer, points=[*answer.points, *points])


def _one_case(comparison: CaseRows) -> Answer:
    ranking = rank(comparison, "alone")
    best, runner_up, *_ = ranking.speeds
    rivals = list(speed_ups([comparison], best))[:3]
    figures = {f"{best} over {name}": cells.ratio(comparison.ratio(best, name)) for name in rivals}
    named = dict.fromkeys([ranking.reference, runner_up])
    points = [*(_with_interval(comparison, best, name, "alone") for name in named), *_ties(ranking)]
    tone: Tone = "unsure" if ranking.leaders[1:] else "clear"
    return Answer(comparison.experiment, _lead(comparison, ranking, "alone"), tone, figures, points, [comparison], best)


def _many_cases(comparisons: Sequence[CaseRows], rankings: dict[str, Ranking]) -> Answer:
    """Only a lead beyond the noise counts as a win."""
    sound = {case: ranking for case, ranking in rankings.items() if not ranking.noise}
    wins = Counter(ranking.fastest for ranking in sound.values() if not ranking.leaders[1:])
    ahead = Counter(ranking.fastest for ranking in sound.values())
    best = max(ahead, key=lambda name: (wins[name], ahead[name]))
    ratios = speed_ups(comparisons, best)
    figures = {f"{best} over {name}, median": cells.ratio(median(ratios[name].values())) for name in list(ratios)[:3]}
    rival = next(iter(ratios))
    worst = min(ratios[rival], key=ratios[rival].__getitem__)
    count = f"all {wins[best]}" if wins[best] == len(rankings) else f"{wins[best]} of {len(rankings)}"
    speed_up = cells.ratio(median(ratios[rival].values()))
    headline = f"{best} loads fastest in {count} cases, typically {speed_up} as fast as {rival}"
    if not wins:
        headline = f"Inconclusive: no loader loads clearly faster than the rest in any of {len(rankings)} cases"
    points = [f"The worst case of {best} against {rival} is {worst}: {cells.ratio(ratios[rival][worst])}."]
    lost = [
        f"{ranking.fastest} is faster at {item.case}: {cells.ratio(item.ratio(ranking.fastest, best))}."
        for item in comparisons
        if (ranking := sound.get(item.case)) and best in ranking.speeds
        if clearly_faster(item.rows[ranking.fastest], item.rows[best], "alone")
    ]
    points += lost[:3] + [f"Another loader is faster in {len(lost) - 3} more of the cases."] * (len(lost) > 3)
    close = sum(best in ranking.leaders and len(ranking.leaders) > 1 for ranking in sound.values())
    points += [f"In {close} of the cases, the gap between {best} and another is within the noise."] if close else []
    tone: Tone = "clear" if 2 * wins[best] > len(rankings) else "unsure"
    return Answer(comparisons[0].experiment, headline, tone, figures, points, comparisons, best)


def _with_interval(comparison: CaseRows, loader: str, versus: str, measure: Measure) -> str:
    ratio = comparison.estimate(loader, versus, measure)
    assert ratio is not None  # both were ranked
    ends = f"{cells.ratio(ratio.low)} to {cells.ratio(ratio.high)}"
    return f"{loader} over {versus}: {cells.ratio(ratio.value)}, with a 95% interval of {ends}."


def _left_out(comparisons: Sequence[CaseRows], measure: Measure) -> list[str]:
    """Disturbed rounds of loaders that have sound ones too."""
    rounds = [row.readings(measure) for item in comparisons for row in item.loaders.values()]
    causes = [each.disturbance for found in rounds if undisturbed(found) for each in found.values() if each.disturbance]
    count = "One disturbed measurement is" if len(causes) == 1 else f"{len(causes)} disturbed measurements are"
    return [f"{count} left out: {causes[0]}."] if causes else []


def speed_ups(comparisons: Sequence[CaseRows], loader: str) -> dict[str, dict[str, float]]:
    """The loader's speed alone over each rival's, in the cases that are not too noisy. Stock comes first."""
    rivals = dict.fromkeys(row.loader for row in every_row(comparisons) if row.loader not in (loader, *BOUNDS))
    ratios = {
        rival: {i.case: ratio.value for i in comparisons if (ratio := i.estimate(loader, rival)) and not ratio.noise}
        for rival in rivals
    }
    order = sorted(filter(ratios.get, ratios), key=lambda name: (name != STOCK, median(ratios[name].values())))
    return {rival: ratios[rival] for rival in order}


def _lead(comparison: CaseRows, ranking: Ranking, measure: Measure) -> str:
    reference, verb = ranking.reference, VERBS[measure]
    if ranking.equalled:
        return f"Inconclusive: no loader {verb}s clearly faster than {ranking.equalled}"
    rows = comparison.rows
    leaders = [name for name in ranking.leaders if clearly_faster(rows[name], rows[reference], measure)]
    high, low = (cells.ratio(comparison.ratio(name, reference, measure)) for name in (leaders[0], leaders[-1]))
    if len(leaders) == 1:
        return f"{leaders[0]} {verb}s {high} as fast as {reference}"
    return f"{_listed(leaders)} {verb} {high if high == low else f'{low} to {high}'} as fast as {reference}"


def _ties(ranking: Ranking) -> list[str]:
    fix = "More seeds, or a quieter machine, may rank them."
    return [f"The noise is larger than the gap between {_listed(ranking.leaders)}. {fix}"] * (len(ranking.leaders) > 1)


def _claims(comparisons: Sequence[CaseRows]) -> list[Answer]:
    claimed = [item for item in metric_series(comparisons) if claim_of(item.definition)]
    broken = [finding for finding in map(against_bounds, claimed) if finding.verdict != "pass"]
    alike, figures = defaultdict(list), {}
    for item in claimed:
        alike[f"{item.name} (claimed: {claim_of(item.definition)})"].append(item)
    for name, items in list(alike.items())[:MOST_CLAIMS]:
        means, experiments = sorted(item.sample.mean for item in items), {item.row.experiment for item in items}
        is_particular = len(experiments) == 1 < len(by_experiment(comparisons))
        ends = (cells.own_figure(mean, items[0].definition.percent) for mean in (means[0], means[-1]))
        figures[f"{items[0].row.experiment}: " * is_particular + name] = " to ".join(dict.fromkeys(ends))
    headline = f"The notebook's own claims hold in {len(claimed) - len(broken)} of {len(claimed)} checks"
    points = [f"{finding.subject}: {finding.message}." for finding in broken]
    return [Answer("Claims", headline, "bad" if broken else "clear", figures, points)] if claimed else []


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


def _with_keeping(answer: Answer) -> Answer:
    """A speed that needs something kept from an earlier epoch says so."""
    keeping = [row for row in every_row(answer.comparisons) if row.kept]
    if not keeping or answer.noise:
        return answer
    kept = {
        row.loader: [each for other in keeping if other.loader == row.loader for each in other.kept] for row in keeping
    }
    said = "; ".join(f"{loader} keeps {_listed(list(dict.fromkeys(things)))}" for loader, things in kept.items())
    points = [f"These speeds are from the second epoch on: {said}.", *answer.points]
    return replace(answer, headline=f"{answer.headline} (later epochs)", points=points)


def _with_gaps(answer: Answer, comparisons: Sequence[CaseRows]) -> Answer:
    rows = list(every_row(comparisons))
    failed = list(dict.fromkeys(row.loader for row in rows if row.failures))
    measured = {row.loader for row in rows if row.records}
    absent = list(dict.fromkeys(row.loader for row in rows if row.loader not in (*measured, *failed)))
    points = [f"Incomplete: runs of {_listed(failed)} failed or are missing."] if failed else []
    points += [*answer.points, f"{_listed(absent)} could not run here."] if absent else answer.points
    return replace(answer, points=points, tone="bad" if failed else answer.tone)


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
