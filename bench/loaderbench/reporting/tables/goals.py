"""A suite's goals: their table, and the rows that fall short."""

import glob
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from loaderbench.markdown import EMPTY, Table, table_of
from loaderbench.reporting.estimate import TOO_NOISY
from loaderbench.reporting.floors import MEASURE_NAMES, Outcome, apply_floor, describe_floor
from loaderbench.reporting.rows import CaseRows, by_experiment
from loaderbench.reporting.tables import cells
from loaderbench.results.manifest import Floor

LEGEND = (
    "Goals are the suite's own targets. One is met or missed when the whole 95% interval is on one side of its bound, "
    "and else too close to tell. Missed within the noise is such a case, with the figure itself on the wrong side."
)
SHORT = "missed within the noise"
NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class Shortfall:
    """A row that does not clearly meet a goal."""

    experiment: str
    floor: Floor
    outcome: Outcome

    @property
    def is_warned_of(self) -> bool:
        """All but a figure that is on the right side of its bound, with only its interval across."""
        return self.outcome.short or self.outcome.verdict != "too close to tell"

    @property
    def mark(self) -> str:
        """For the row's place in a table of speeds alone, where a miss of another measure has to name it."""
        measure = self.floor.measure
        return verdict(self.outcome) + ("" if measure == "alone" else f": {MEASURE_NAMES.get(measure, measure)}")

    @property
    def sentence(self) -> str:
        found = self.outcome.name + f", at {figure(self.outcome)}" * (self.outcome.verdict != TOO_NOISY)
        return f"Goal {verdict(self.outcome)}: {found}. The goal is {describe_floor(self.floor)}."


def shortfalls(floors: Sequence[Floor], comparisons: Sequence[CaseRows]) -> list[Shortfall]:
    """Clear misses first."""
    found = [
        Shortfall(experiment, floor, outcome)
        for floor in floors
        for experiment in by_experiment(comparisons)
        if fnmatchcase(experiment, floor.experiments)
        for outcome in apply_floor(floor.model_copy(update={"experiments": glob.escape(experiment)}), comparisons)
        if not outcome.met
    ]
    return sorted(found, key=lambda each: (each.outcome.verdict != "missed", not each.is_warned_of, each.outcome.slack))


def verdict(outcome: Outcome) -> str:
    return SHORT if outcome.verdict == "too close to tell" and outcome.short else outcome.verdict


def figure(outcome: Outcome) -> str:
    if outcome.verdict == TOO_NOISY:
        return TOO_NOISY
    return outcome.detail if outcome.estimate else outcome.text


def tally(floors: Sequence[Floor], comparisons: Sequence[CaseRows]) -> Counter[str]:
    """How many goals have each verdict. A goal has that of its worst row."""
    worst = (apply_floor(floor, comparisons)[:1] for floor in floors)
    return Counter(verdict(found[0]) if found else NOT_MEASURED for found in worst)


def goal_table(floors: Sequence[Floor], comparisons: Sequence[CaseRows]) -> Table:
    rows = []
    for floor in floors:
        outcomes = apply_floor(floor, comparisons)
        worst = outcomes[0] if outcomes else None
        rows.append(
            {
                "Goal": describe_floor(floor),
                "Verdict": verdict(worst) if worst else NOT_MEASURED,
                "Rows met": f"{sum(outcome.met for outcome in outcomes)} of {len(outcomes)}" if worst else EMPTY,
                "Worst row": figure(worst) if worst else EMPTY,
                "Its share of copy": cells.share(worst.of_ceiling) if worst and floor.or_ceiling else EMPTY,
            }
        )
    return table_of(rows)


def shortfall_table(found: Sequence[Shortfall]) -> Table:
    rows = [
        {
            "Row that is not shown to meet it": each.outcome.name,
            "Goal": describe_floor(each.floor),
            "Verdict": verdict(each.outcome),
            "Figure": figure(each.outcome),
            "Its share of copy": cells.share(each.outcome.of_ceiling) if each.floor.or_ceiling else EMPTY,
        }
        for each in found
    ]
    return table_of(rows, labels=2)
