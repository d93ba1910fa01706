"""What a rule says of a row, and the test that the speed and accuracy rules share."""

from dataclasses import dataclass
from typing import Literal

from loaderbench.results.statistics import student_quantile

FALSE_ALARMS = 0.005  # for each family of rules, over all of a suite's rows

Verdict = Literal["pass", "inconclusive", "skipped", "fail"]


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    subject: str
    message: str


def beyond_noise(standard_error: float, freedom: float, tests: int) -> float:
    """The smallest loss that chance is unlikely to give any of this many unchanged rows (Bonferroni)."""
    return standard_error * student_quantile(1 - FALSE_ALARMS / tests, freedom)
