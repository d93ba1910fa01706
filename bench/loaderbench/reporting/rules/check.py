"""All rules over a folder, and their findings as text."""

from collections import Counter
from collections.abc import Iterator, Sequence

from loaderbench.markdown import one_line
from loaderbench.reporting.estimate import NOISE_FIX, TOO_NOISY
from loaderbench.reporting.floors import apply_floor, describe_floor
from loaderbench.reporting.rows import CaseRows, Row, every_row, gather
from loaderbench.reporting.rules.accuracy import judge_accuracy
from loaderbench.reporting.rules.likeness import data_differences
from loaderbench.reporting.rules.metrics import judge_metrics
from loaderbench.reporting.rules.speed import judge_speed
from loaderbench.reporting.rules.verdict import Judgement, Verdict
from loaderbench.results.folder import Results
from loaderbench.results.manifest import Floor

ORDER: tuple[Verdict, ...] = ("pass", "skipped", "inconclusive", "unproven", "fail")
OUTCOMES: dict[Verdict, str] = {"fail": "Regression", "unproven": "Not proven", "inconclusive": "Inconclusive"}
GOAL_VERDICTS: dict[str, Verdict] = {"met": "pass", "missed": "fail"}
MOST_LINES = 20  # of each verdict but "fail"


def check(results: Results, baseline: Results | None = None, floors: bool = False) -> list[Judgement]:
    comparisons = gather(results)
    earlier = {(item.experiment, item.case): item for item in gather(baseline)} if baseline else {}
    pairs = [(now, earlier[key]) for now in comparisons if (key := (now.experiment, now.case)) in earlier]
    findings = [
        *_completeness(comparisons, list(earlier.values())),
        *_changed_data(pairs),
        *judge_accuracy(comparisons, earlier),
        *judge_speed(pairs),
        *judge_metrics(comparisons, list(earlier.values())),
        *(finding for floor in results.manifest.floors if floors for finding in _floor(floor, comparisons)),
    ]
    if any(finding.verdict == "fail" for finding in findings):
        return findings
    return [*findings, *_lacking_evidence(findings, comparisons, has_baseline=baseline is not None)]


def describe_findings(findings: Sequence[Judgement], everything: bool = False) -> str:
    """The failures come last, next to the totals."""
    lines = []
    for verdict in ORDER:
        group = [finding for finding in findings if finding.verdict == verdict]
        shown = group if everything or verdict == "fail" else group[:MOST_LINES]
        lines += [f"{verdict:<13} {one_line(f'{finding.subject}: {finding.message}')}" for finding in shown]
        if len(shown) < len(group):
            lines.append(f"{verdict:<13} and {len(group) - len(shown)} more, which --all lists")
    counts = Counter(finding.verdict for finding in findings)
    outcome = next((word for verdict, word in OUTCOMES.items() if counts[verdict]), "No regression")
    totals = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ORDER if counts[verdict])
    return "\n".join([*lines, f"{outcome}: {totals}."])


def _completeness(comparisons: Sequence[CaseRows], earlier: Sequence[CaseRows]) -> Iterator[Judgement]:
    rows = {_key(row): row for row in every_row(comparisons)}
    expected = {_key(row): row for row in every_row(earlier) if row.records}
    broken_before = {_key(row) for row in every_row(earlier) if row.failures}
    problems: dict[Judgement, None] = {}  # a run that is missing is named once, not once for each of its cases
    for key, row in rows.items():
        subject = f"{row.experiment}, {row.loader}"
        problems |= {Judgement("fail", subject, failure): None for failure in row.failures}
        if row.status == "unavailable" and key in expected:
            problems[Judgement("fail", subject, f"the baseline has it, but it is unavailable: {row.unavailable}")] = (
                None
            )
        elif row.status == "unavailable":
            problems[Judgement("skipped", subject, f"unavailable: {row.unavailable}")] = None
        elif row.status == "ok" and key in expected:
            lost = sorted(_measures(expected[key]) - _measures(row))
            problems |= {Judgement("fail", row.name, f"{name} is missing; the baseline has it"): None for name in lost}
        elif row.status == "ok" and key in broken_before:
            problems[Judgement("unproven", subject, "its runs in the baseline failed. Run the baseline again")] = None
        elif row.status == "ok" and earlier:
            problems[Judgement("inconclusive", row.name, "the baseline has no such row")] = None
    yield from problems
    broken = {(row.experiment, row.loader) for row in rows.values() if row.failures}
    for key, row in expected.items():
        if key not in rows and (row.experiment, row.loader) not in broken:
            yield Judgement("fail", row.name, "this row of the baseline is missing")
    if not any(row.records for row in rows.values()):
        yield Judgement("fail", "all rows", "nothing was measured")
    elif not broken:
        yield Judgement("pass", "all rows", "no run is missing or failed")


def _changed_data(pairs: Sequence[tuple[CaseRows, CaseRows]]) -> list[Judgement]:
    """Wrong labels look like other data, so this cannot be let through."""
    experiments = {
        now.experiment: None
        for now, before in pairs
        for loader, row in now.rows.items()
        if loader in before.rows and before.rows[loader].records and data_differences(row, before.rows[loader])
    }
    message = "the data differs from the baseline's. If that is meant, make these results the new baseline"
    return [Judgement("fail", experiment, message) for experiment in experiments]


def _lacking_evidence(
    findings: Sequence[Judgement], comparisons: Sequence[CaseRows], has_baseline: bool
) -> Iterator[Judgement]:
    """Results that hold an accuracy must show one to be sound, and any others something. A given baseline is used."""
    passed = [each for each in findings if (each.verdict == "pass" or each.plausible) and each.rule != "complete"]
    goals = [finding for finding in findings if finding.rule == "goal"]
    trains = any(item.accuracies for item in comparisons)
    if trains and not any(each.rule == "accuracy" and each.against_baseline == has_baseline for each in passed):
        fix = "Give earlier results of this suite as --baseline"
        fix += "" if has_baseline else ", or run stock beside another loader"
        yield Judgement("unproven", "all rows", f"no accuracy was compared and found sound. {fix}")
    elif not passed:
        fix = "Give --goals, or a --baseline with the same machine and parameters and several seeds"
        fix = NOISE_FIX if any(TOO_NOISY in finding.message.lower() for finding in findings) else fix
        yield Judgement("unproven", "all rows", f"there is no accuracy, and nothing else was found sound. {fix}")
    if goals and not any(goal.verdict == "pass" for goal in goals):
        fix = "Run the loaders and cases that they name, with several seeds and on a quiet machine"
        yield Judgement("unproven", "all rows", f"no goal could be judged. {fix}")


def _key(row: Row) -> tuple[str, str, str]:
    return row.experiment, row.case, row.loader


def _measures(row: Row) -> set[str]:
    present = {"speed alone": row.cases, "training": row.trainings, "validation accuracy": row.accuracy()}
    return {name for name, value in present.items() if value}


def _floor(floor: Floor, comparisons: Sequence[CaseRows]) -> Iterator[Judgement]:
    outcomes, goal = apply_floor(floor, comparisons), describe_floor(floor)
    if not outcomes:
        yield Judgement("inconclusive", goal, "no row has both figures", "goal")
    for outcome in outcomes:
        verdict = GOAL_VERDICTS.get(outcome.verdict, "unproven" if floor.measure == "accuracy" else "inconclusive")
        close = " Too close to tell." if outcome.verdict == "too close to tell" and outcome.estimate else ""
        yield Judgement(verdict, outcome.name, f"{outcome.detail}.{close} The goal is {goal}", "goal")
