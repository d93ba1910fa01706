"""The result of `diagnose`."""

from dataclasses import asdict, dataclass
from typing import Any

from loaderbench.diagnosis.finding import SPEED_CODES, Finding
from loaderbench.diagnosis.report import Report
from loaderbench.diagnosis.speed.summary import Speed, duration
from loaderbench.markdown import Block, Bullets, Heading, Table


@dataclass(frozen=True, repr=False)
class Diagnosis(Report):
    """What `diagnose` returns. It prints as text, and a notebook shows it as Markdown.

    Attributes:
        findings: the verdict on speed, and then the faults.
        speed: the timings, or None if there are none.
        notes: what was read, what was not checked, and what could not be put back.
    """

    findings: list[Finding]
    speed: Speed | None
    notes: list[str]

    @property
    def codes(self) -> list[str]:
        """Each finding's code."""
        return [finding.code for finding in self.findings]

    @property
    def faults(self) -> list[Finding]:
        """The findings about correctness."""
        return [finding for finding in self.findings if finding.code not in SPEED_CODES]

    def to_dict(self) -> dict[str, Any]:
        result = asdict(self)
        if speed := result["speed"]:
            speed["pace"] = speed.pop("timing")  # its key in version 1 of the JSON
        return result

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [] if self.findings else [Heading("No findings", 3)]
        for finding in self.findings:
            blocks += [Heading(finding.code, 3), finding.message, f"Remedy: {finding.remedy}"]
        if self.speed is not None:
            blocks += [Heading("Speed", 3), *_speed_blocks(self.speed)]
        return [*blocks, Heading("Notes", 3), Bullets(self.notes)] if self.notes else blocks


def _speed_blocks(speed: Speed) -> list[Block]:
    timing = speed.timing
    times = {"loader alone": timing.loader, "step on replayed batches": timing.step, "both together": timing.together}
    rows = [[name, duration(seconds)] for name, seconds in times.items() if seconds is not None]
    blocks: list[Block] = [Table(["Timed", "A batch"], rows)]
    if len(timing.gains) > 1:
        blocks.append(f"Together over replayed, by round: {', '.join(f'{gain:.2f}' for gain in timing.gains)}.")
    total = sum(speed.parts.values()) or 1
    rows = [[name, duration(seconds), f"{seconds / total:.0%}"] for name, seconds in speed.parts.items()]
    blocks.append(Table(["In one process", "A batch", "Share"], rows))
    if speed.start_up is not None:
        blocks.append(
            f"Starting and stopping the workers takes {duration(speed.start_up)}, each epoch unless they persist."
        )
    if speed.hot_line is not None:
        blocks.append(f"Your hottest line is {speed.hot_line}")
    rows = []
    for count, seconds in speed.sweep.items():
        marks = [word for word, one in (("now", speed.workers), ("recommended", speed.best_workers)) if one == count]
        rows.append([", ".join([f"num_workers={count}", *marks]), duration(seconds)])
    if speed.tensorized is not None:
        fused = "all fused" if speed.tensorized.fused else "not all fused (see its explain())"
        rows.append([f"TensorizedLoader, {fused}", duration(speed.tensorized.seconds)])
    return [*blocks, Table(["Loading with" if timing.step is None else "Training with", "A batch"], rows)]
