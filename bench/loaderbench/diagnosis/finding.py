"""One thing that a diagnosis found."""

from dataclasses import dataclass, field
from typing import Any

SPEED_CODES = ("loader-bound", "model-bound")


@dataclass(frozen=True)
class Finding:
    """`message` gives the evidence in words, and `evidence` the same as plain numbers and names."""

    code: str
    message: str
    remedy: str
    evidence: dict[str, Any] = field(default_factory=dict)
