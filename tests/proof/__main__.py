"""Real runs that show whether the benchmark's claims hold under noise. Run it on an idle machine:

    python -m tests.proof results/noise

It exits with 1 if they do not. After an interruption, the same command goes on from the finished runs.
"""

import argparse
import json
import shlex
import shutil
import sys
from pathlib import Path

from loaderbench.markdown import to_markdown, to_terminal
from loaderbench.results.environment import describe_environment
from loaderbench.results.storage import write_fields, write_text
from tests.proof.summary import TITLES, summary_blocks, tally
from tests.proof.trials import MEASURES, ROUNDS, SUITE, claims, run_suite, trial


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="the folder for proof.json and proof.md")
    parser.add_argument("--runs", type=int, default=10, help="of each kind (default: 10)")
    parser.add_argument("--work", type=Path, help="the folder for the runs (default: runs/proof/COMMIT)")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error(f"--runs is {arguments.runs}. Give 1 or more.")
    environment = describe_environment()
    work = arguments.work or Path("runs", "proof", (environment.commit or "unknown")[:10])

    baseline = kept(work / "baseline.json", lambda: measure_baseline(work / "baseline"))
    trials = [
        kept(work / f"{kind}-{number}.json", lambda kind=kind, number=number: fresh_trial(kind, number, work))
        for number in range(arguments.runs)
        for kind in TITLES  # in turn, so that each kind meets the same spells of the machine
    ]
    proof = {
        "command": shlex.join(["loaderbench", "run", *SUITE]),
        "rounds": ROUNDS,
        "environment": environment.model_dump(mode="json", exclude={"packages"}),
        "baseline": baseline,
        "counts": tally(trials, baseline),
        "trials": trials,
    }
    write_fields(proof, arguments.out / "proof.json")
    write_text(to_markdown(summary_blocks(proof)), arguments.out / "proof.md")
    print(to_terminal(summary_blocks(proof)))
    return int(not proof["counts"]["holds"])


def kept(path, compute):
    """A finished trial is never taken again, whatever it showed."""
    if not path.exists():
        write_text(json.dumps(compute()), path)
    print(f"{path.stem}: {path.read_text()}", file=sys.stderr)
    return json.loads(path.read_text())


def measure_baseline(folder):
    run_suite(folder, "baseline")
    found = claims(folder)
    if not all(found[measure]["winner"] for measure in MEASURES):
        raise SystemExit(f"The baseline in {folder} names no winner. Give the same command on an idle machine.")
    return found


def fresh_trial(kind, number, work):
    folder = work / f"{kind}-{number}"
    shutil.rmtree(folder, ignore_errors=True)  # half a trial would get a second chance for its disturbed runs
    return trial(kind, number, folder, work / "baseline")


if __name__ == "__main__":
    sys.exit(main())
