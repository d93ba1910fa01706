"""One thing that a diagnosis found."""

from dataclasses import dataclass, field
from typing import Any

SPEED_CODES = ("loader-bound", "model-bound")


@dataclass(frozen=True)
class Finding:
    """One fault, or the verdict on speed.

    Attributes:
        code: its kind, such as `clumped-labels`.
        message: the evidence in words.
        remedy: how to fix it.
        evidence: the same as plain numbers and names.
    """

    code: str
    message: str
    remedy: str
    evidence: dict[str, Any] = field(default_factory=dict)
