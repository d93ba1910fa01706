"""One real `loaderbench run`, and what it and `loaderbench check` then said."""

import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

from loaderbench.reporting.answers.answer import answers
from loaderbench.reporting.answers.ranking import rank
from loaderbench.reporting.rows import gather
from loaderbench.reporting.rules.check import check
from loaderbench.results.folder import load_results
from loaderbench.system.disturbance import VARIABLE
from loaderbench.system.machine import cores
from tests.proof.competitor import competing

SUITE = ["quick", "-p", "loader", "[stock, tensorized]", "-p", "epochs", "4", "-p", "paired_seconds", "2"]
SUITE += ["-p", "alone_seconds", "12"]  # as the manual advises for a gate on a shared host
MEASURES = ("training", "alone")
ROUNDS = {"baseline": 4, "busy": 1, "unchanged": 2, "slower": 2}  # a first run has one, and a gate should have more
SPEED_ALONE = "quick, tensorized, speed alone"
SLOWER = Path(__file__).with_name("slower")


def loaderbench(*arguments, slower=False):
    environment = {name: value for name, value in os.environ.items() if name != VARIABLE}
    if slower:
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(SLOWER), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "loaderbench", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def run_suite(folder, kind):
    done = loaderbench("run", *SUITE, "-p", "seed", list(range(ROUNDS[kind])), "--out", folder, slower=kind == "slower")
    if done.returncode:
        raise SystemExit(f"`loaderbench run` failed in {folder}:\n{done.stderr}")
    return done.stdout


def claims(folder):
    """For each measure, the winner if one is named, and tensorized's speed over stock's with its interval."""
    (comparison,) = gather(load_results(folder))
    found = {}
    for measure in MEASURES:
        ranking, ratio = rank(comparison, measure), comparison.estimate("tensorized", "stock", measure)
        found[measure] = {
            "winner": ranking.leaders[0] if len(ranking.leaders) == 1 else None,
            "noise": ranking.noise,
            "ratio": [float(f"{value:.4g}") for value in (ratio.value, ratio.low, ratio.high)],
        }
    return found


def trial(kind, number, folder, baseline):
    """`kind` is "busy", "unchanged" or "slower"."""
    with competing(number, cores()) if kind == "busy" else nullcontext():
        printed = run_suite(folder, kind)
    results = load_results(folder)
    headline = answers(gather(results))[0].headline
    checked = loaderbench("check", folder, "--baseline", baseline, "--all")
    findings = check(results, load_results(baseline))
    blocking = [finding for finding in findings if finding.blocks]
    (speed,) = (finding for finding in findings if finding.subject == SPEED_ALONE)
    if headline not in printed or checked.returncode != bool(blocking):
        raise SystemExit(f"The commands did not say what {folder} holds:\n{printed}{checked.stdout}{checked.stderr}")
    return {
        "kind": kind,
        "number": number,
        "headline": headline,
        **claims(folder),
        "status": checked.returncode,
        "speed_alone": speed.verdict,
        "alarms": [f"{finding.verdict}: {finding.subject}" for finding in blocking],
    }
