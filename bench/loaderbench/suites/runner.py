"""Carry out a plan in a folder, going on from whatever an earlier call finished."""

import sys
import tempfile
import time
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from loaderbench.markdown import one_line
from loaderbench.results.environment import describe_environment
from loaderbench.results.folder import MANIFEST, record_path
from loaderbench.results.manifest import Manifest
from loaderbench.results.record import VERSION, Record, Slot
from loaderbench.results.recording import portable
from loaderbench.results.storage import read_json, write_json
from loaderbench.suites.dependencies import Dependencies, Trace
from loaderbench.suites.kernel import execute
from loaderbench.suites.plan import Run, SuitePlan
from loaderbench.suites.process_cleanup import no_orphans
from loaderbench.suites.reuse import dependencies_path, notebook_path, readable, reusable_record
from loaderbench.system.atomic_files import NO_ROOM
from loaderbench.system.disturbance import process_monitor


def run_plan(plan: SuitePlan, folder: Path) -> list[Record]:
    """Returns every run's record. A run that fails does not stop the others."""
    process_monitor()  # refuses a bad budget here, and not in every run
    try:
        return _run_all(plan, folder)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        fix = "Free some space there and in the temporary folder. The same command goes on from the finished runs."
        raise OSError(error.errno, f"There is no room to write to {folder}. {fix}") from error


def _run_all(plan: SuitePlan, folder: Path) -> list[Record]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(f"Another `loaderbench run` is writing to {folder}. Wait, or choose another --out.") from None
    with lock:
        _claim(folder, plan.manifest)
        records = {run.entry: record for run in plan.runs if (record := reusable_record(folder, run.entry))}
        again = [run for run in plan.runs if run.entry in records and _worth_repeating(records[run.entry])]
        # Last, so that a suite which is interrupted again and again on a busy machine still comes to its end.
        pending = [run for run in plan.runs if run.entry not in records] + again
        for run in again:
            del records[run.entry]
        _say(f"{plan.manifest.suite}: {len(plan.runs)} runs, {len(records)} already finished, in {folder}")
        layout = "{n}/{total} [{elapsed}<{remaining}] {desc}"
        with tqdm(total=len(pending), bar_format=layout, disable=None, leave=False, dynamic_ncols=True) as bar:
            for run in pending:
                started = time.monotonic()
                record = _perform(plan, run, folder, bar)
                records[run.entry] = record
                reason = f". {one_line(record.message)}" if record.message else ""
                reason += f", but disturbed: {record.disturbance}" if record.disturbance and not reason else ""
                took = f"{time.monotonic() - started:.0f} s"
                _say(f"[{len(records)}/{len(plan.runs)}] {_name(record.slot)}: {record.status} after {took}{reason}")
                bar.update()
    if disturbed := sum(map(_worth_repeating, records.values())):
        _say(f"{disturbed} of {len(records)} runs were disturbed. The same command measures them again.")
    return [records[run.entry] for run in plan.runs]


def _worth_repeating(record: Record) -> bool:
    """A run that leaves out the loader alone and the comparison with replay is made for its accuracy."""
    for_accuracy = record.parameters.get("alone_epochs", 0) is None and not record.parameters.get("paired_seconds")
    return bool(record.disturbance) and not for_accuracy


def _name(slot: Slot) -> str:
    return f"{slot.experiment}, {slot.loader}, seed {slot.seed}"


def _say(text: str) -> None:
    tqdm.write(text, file=sys.stderr)


def _claim(folder: Path, manifest: Manifest) -> None:
    if (folder / MANIFEST).exists():
        held = read_json(Manifest, folder / MANIFEST).suite
        if held != manifest.suite:
            raise ValueError(f"{folder} holds the results of the suite {held}. Choose another --out.")
    elif foreign := [name for name in ("report.md", "report.csv", "report.html") if (folder / name).exists()]:
        raise ValueError(f"{folder / foreign[0]} would be overwritten, and no suite wrote it. Choose another --out.")
    write_json(manifest, folder / MANIFEST)


def _perform(plan: SuitePlan, run: Run, folder: Path, bar: tqdm) -> Record:
    """The notebook writes the record. It gets its key only here, so one that is cut short is never reused."""
    slot, path = run.entry.slot, record_path(folder, run.entry.slot)

    def show(text: str) -> None:
        bar.set_description_str(f"{_name(slot)}: {text}")

    show("starting")
    path.unlink(missing_ok=True)
    path.parent.mkdir(exist_ok=True)
    parameters = run.parameters | {"record_path": str(path.absolute())}
    executed = notebook_path(folder, slot)
    with tempfile.TemporaryDirectory() as scratch:
        trace = Trace(Path(scratch, "log"), folder) if run.has_own_code else None
        variables = {**run.variables, **(trace.environment() if trace else {})}
        with no_orphans():
            error = execute(run.notebook, executed, parameters, plan.time_limit, show, variables)
        write_json(trace.dependencies() if trace else Dependencies(states={}), dependencies_path(folder, slot))
    record = readable(Record, path) or Record(
        version=VERSION,
        notebook=run.notebook.stem,
        slot=slot,
        status="failed",
        message=error or "The notebook wrote no record. End it with save_record(record_path, ...).",
        parameters=portable(parameters),
        environment=describe_environment(),
    )
    failure = {"status": "failed", "message": error} if error and record.status == "ok" else {}
    record = record.model_copy(update={"slot": slot, "key": run.entry.key} | failure)
    write_json(record, path)
    return record
