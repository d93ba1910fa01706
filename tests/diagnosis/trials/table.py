"""Runs every trial and writes results/doctor/trials.md: `python -m tests.diagnosis.trials.table`."""

import sys
import tempfile
from functools import cache
from pathlib import Path

import loaderbench as lb
from loaderbench.diagnosis.finding import SPEED_CODES
from loaderbench.markdown import Heading, Table, to_markdown
from loaderbench.randomness import borrowed_globals, seed_globals
from tests.diagnosis.trials.healthy import HEALTHY
from tests.diagnosis.trials.planted import PLANTED

PATH = Path(__file__).parents[3] / "results" / "doctor" / "trials.md"


@cache
def run(make, timed=False, seed=0):
    """The time allowed is so long that every set is read whole, however busy the machine."""
    with tempfile.TemporaryDirectory() as folder, borrowed_globals():
        seed_globals(seed << 32 | seed)
        return lb.diagnose(**make(Path(folder)), speed=timed, correctness=not timed, seconds=2 if timed else 600)


def table():
    planted = []
    for code, ways in PLANTED.items():
        for how, make in ways.items():
            codes = run(make, code in SPEED_CODES).codes
            others = ", ".join(other for other in codes if other != code)
            planted.append([code, how, "found" if code in codes else "MISSED", others or "-"])
    healthy = [[name, ", ".join(run(make).codes) or "none"] for name, make in HEALTHY.items()]
    found, clean = sum(row[2] == "found" for row in planted), sum(row[1] == "none" for row in healthy)
    return to_markdown(
        [
            Heading("The doctor on planted faults and healthy set-ups", 1),
            "Written by python -m tests.diagnosis.trials.table, from made-up images. Speed trials use a fake clock.",
            Heading(f"Planted faults: {found} of {len(planted)} found"),
            Table(["Fault", "Planted as", "Result", "Other findings"], planted, labels=4),
            Heading(f"Healthy set-ups: {clean} of {len(healthy)} without a finding"),
            Table(["Set-up", "Findings"], healthy, labels=2),
        ]
    )


if __name__ == "__main__":
    PATH.parent.mkdir(parents=True, exist_ok=True)
    PATH.write_text(text := table(), encoding="utf-8")
    sys.stdout.write(text)
