"""The answer of an experiment whose loaders ran alone, on one case or on many."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import geometric_mean

from loaderbench.reporting.answers.ranking import Ranking, clearly_faster, rank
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
from loaderbench.reporting.estimate import Estimate, mean_of, too_noisy
from loaderbench.reporting.rows import CaseRows, every_row
from loaderbench.reporting.tables import cells
from loaderbench.results.manifest import BOUNDS, STOCK


def loading_answer(comparisons: Sequence[CaseRows]) -> Answer:
    rankings = {item.case: rank(item, "alone") for item in comparisons}
    causes = [ranking.noise for ranking in rankings.values() if ranking.noise]
    if 2 * len(causes) >= len(rankings):
        return noisy_answer(comparisons, "alone", causes[0])
    answer = _one_case(comparisons[0]) if len(comparisons) == 1 else _many_cases(comparisons, rankings)
    points = [f"{len(causes)} of the {len(rankings)} cases: {too_noisy(causes[0])}"] if causes else []
    points += left_out(comparisons, "alone")
    points.append("The loaders ran alone, so this says nothing of accuracy, or of the gain in training.")
    return with_keeping(replace(answer, points=[*answer.points, *points]))


def _one_case(comparison: CaseRows) -> Answer:
    ranking = rank(comparison, "alone")
    best, runner_up, *_ = ranking.speeds
    rivals = list(speed_ups([comparison], best))[:3]
    figures = {f"{best} over {name}": cells.estimate(comparison.estimate(best, name)) for name in rivals}
    named = dict.fromkeys([ranking.reference, runner_up])
    points = [*(with_interval(comparison, best, name, "alone") for name in named), *ties(ranking)]
    tone: Tone = "unsure" if ranking.leaders[1:] else "clear"
    return Answer(comparison.experiment, lead(comparison, ranking, "alone"), tone, figures, points, [comparison], best)


def _many_cases(comparisons: Sequence[CaseRows], rankings: dict[str, Ranking]) -> Answer:
    """Only a lead beyond the noise counts as a win."""
    sound = {case: ranking for case, ranking in rankings.items() if not ranking.noise}
    wins = Counter(ranking.fastest for ranking in sound.values() if not ranking.leaders[1:])
    ahead = Counter(ranking.fastest for ranking in sound.values())
    best = max(ahead, key=lambda name: (wins[name], ahead[name]))
    ratios = speed_ups(comparisons, best)
    means = {name: mean for name in list(ratios)[:3] if (mean := typical(comparisons, best, name))}
    figures = {f"{best} over {name}, typically": cells.estimate(mean) for name, mean in means.items()}
    rival, mean = next(iter(means.items()))
    worst = min(ratios[rival], key=ratios[rival].__getitem__)
    count = f"all {wins[best]}" if wins[best] == len(rankings) else f"{wins[best]} of {len(rankings)}"
    headline = f"{best} loads fastest in {count} cases"
    if mean.above(1):
        headline += f", typically {cells.ratio(mean.value)} as fast as {rival}"
        headline += f" in the {len(ratios[rival])} that both ran" * (len(ratios[rival]) < len(sound))
    else:
        headline += f", but is not clearly faster than {rival} over all of them"
    if not wins:
        headline = f"Inconclusive: no loader loads clearly faster than the rest in any of {len(rankings)} cases"
    points = [f"The worst case of {best} against {rival} is {worst}: {cells.ratio(ratios[rival][worst])}."]
    ends = f"{cells.ratio(mean.low)} to {cells.ratio(mean.high)}"
    points.append(f"Its geometric mean over {rival} is {cells.ratio(mean.value)}, with a 95% interval of {ends}.")
    lost = [
        f"{ranking.fastest} is faster at {item.case}: {cells.ratio(item.ratio(ranking.fastest, best))}."
        for item in comparisons
        if (ranking := sound.get(item.case)) and best in ranking.speeds
        if clearly_faster(item.rows[ranking.fastest], item.rows[best], "alone")
    ]
    points += lost[:3] + [f"Another loader is faster in {len(lost) - 3} more of the cases."] * (len(lost) > 3)
    close = sum(best in ranking.leaders and len(ranking.leaders) > 1 for ranking in sound.values())
    points += [f"In {close} of the cases, the gap between {best} and another is within the noise."] if close else []
    tone: Tone = "clear" if 2 * wins[best] > len(rankings) and mean.above(1) else "unsure"
    return Answer(comparisons[0].experiment, headline, tone, figures, points, comparisons, best)


def typical(comparisons: Sequence[CaseRows], loader: str, rival: str) -> Estimate | None:
    """The geometric mean of the ratios alone, over the cases that are not too noisy; without any, over all."""
    found = [ratio for item in comparisons if (ratio := item.estimate(loader, rival))]
    return mean_of([ratio for ratio in found if not ratio.noise] or found) if found else None


def speed_ups(comparisons: Sequence[CaseRows], loader: str) -> dict[str, dict[str, float]]:
    """The loader's speed alone over each rival's, in the cases that are not too noisy. Stock comes first."""
    rivals = dict.fromkeys(row.loader for row in every_row(comparisons) if row.loader not in (loader, *BOUNDS))
    ratios = {
        rival: {i.case: ratio.value for i in comparisons if (ratio := i.estimate(loader, rival)) and not ratio.noise}
        for rival in rivals
    }
    order = sorted(filter(ratios.get, ratios), key=lambda name: (name != STOCK, geometric_mean(ratios[name].values())))
    return {rival: ratios[rival] for rival in order}
