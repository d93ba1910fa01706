"""What a rule says of a row, and the test that the speed and accuracy rules share."""

from dataclasses import dataclass
from typing import Literal

from loaderbench.reporting.statistics import student_quantile

FALSE_ALARMS = 0.005  # for each family of rules, over all of a suite's rows

# "inconclusive" lets the check pass. "unproven" does not: it is said of what had to be found sound, and was not.
Verdict = Literal["pass", "inconclusive", "skipped", "unproven", "fail"]
Rule = Literal["complete", "accuracy", "speed", "metric", "goal"]


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    subject: str
    message: str
    rule: Rule = "complete"
    against_baseline: bool = False
    plausible: bool = False  # inconclusive for want of seeds, with a figure that is itself within the tolerance

    @property
    def blocks(self) -> bool:
        return self.verdict in ("unproven", "fail")


def beyond_noise(standard_error: float, freedom: float, tests: int, alarms: float = FALSE_ALARMS) -> float:
    """The smallest loss that chance is unlikely to give any of this many unchanged rows (Bonferroni)."""
    return standard_error * student_quantile(1 - alarms / tests, freedom)
