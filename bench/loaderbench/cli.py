"""The `loaderbench` command. Each subcommand imports what it needs when it runs, so that --help is instant."""

import argparse
import inspect
import io
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from importlib import metadata
from pathlib import Path

from loaderbench.system.signals import interruptible

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that cannot show ± still gets its tables
    try:
        return int(arguments.handler(arguments))
    except ModuleNotFoundError as error:
        usual = f'{error.name} is not installed. In the project\'s folder, run: pip install ".[bench]"'
        _complain(str(error) if "pip install" in str(error) else usual)
    except (ValueError, OSError) as error:
        _complain(str(error))
    except KeyboardInterrupt:
        _complain("interrupted." + " The same command goes on from the finished runs." * (arguments.handler is _run))
        return INTERRUPTED
    return BAD_INPUT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="loaderbench", description="Compare and diagnose data loaders; pack images.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {_version()}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(name: str, handler: Callable[[argparse.Namespace], int], summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(handler=handler)
        return subparser

    def parameters(of: argparse.ArgumentParser, text: str) -> None:
        of.add_argument("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help=text)

    bundled = ", ".join(sorted(path.stem for path in Path(__file__).with_name("suites").glob("*.yaml")))
    run = command("run", _run, "Run a suite, one process and one record a run, and print its tables.")
    run.add_argument("suite", nargs="?", default="quick", help=f"{bundled}, or a YAML or TOML file (default: quick)")
    run.add_argument("--data", metavar="PATH", help="a dataset's name or path, in place of the suite's")
    run.add_argument("--out", metavar="DIR", type=Path, help="the folder for the results (default: runs/SUITE)")
    parameters(run, "set a notebook parameter for every run; loader and seed also take a list, such as '[0, 1]'")
    run.add_argument("--time-limit", metavar="SECONDS", type=float, help="for each run, in place of the suite's")

    report = command("report", _report, "Write report.html, report.md and report.csv from a folder's records.")
    report.add_argument("folder", metavar="DIR", type=Path, help="a suite's results, or a folder of such folders")
    report.add_argument("--history", metavar="DIR", type=Path, nargs="+", default=[], help="more earlier results")
    report.add_argument("--plot", metavar="FILE.svg", type=Path, help="also write the answer as one small plot")

    check = command("check", _check, "Apply the regression rules to a folder's records. Exits with 0 if sound.")
    check.add_argument("folder", metavar="DIR", type=Path)
    check.add_argument("--baseline", metavar="DIR", type=Path, help="earlier results of the same suite")
    check.add_argument("--goals", action="store_true", help="also fail a row that misses one of the suite's floors")
    check.add_argument("--all", action="store_true", help="list every finding, however many")

    pack = command("pack", _pack, "Pack images into one file, which open_dataset reads.")
    pack.add_argument("source", metavar="SRC", nargs="+", help="a folder, CSV, Parquet, tar shards, .npz, name or URL")
    pack.add_argument("destination", metavar="DST", help="a path, or a URL of s3://, gs:// or az://")
    pack.add_argument("--max-side", metavar="N", type=int, help="shrink images whose longer side is over N pixels")
    pack.add_argument("--quality", metavar="Q", type=int, help="re-encode as JPEG at this quality, from 1 to 100")
    pack.add_argument("--raw", action="store_true", help="store decoded pixels: a larger file that reads faster")
    pack.add_argument("--splits", metavar="NAME", nargs="+", help="pack only these, such as train and val")
    pack.add_argument("--root", metavar="DIR", help="the folder that a table's paths are relative to")
    pack.add_argument("--image-column", metavar="NAME", help="the heading, or position from 0, of a table's images")
    labels = pack.add_mutually_exclusive_group()
    labels.add_argument(
        "--label-column", metavar="NAME", action="append", help="that of its labels; repeat for several"
    )
    labels.add_argument(
        "--no-labels", dest="label_column", action="store_const", const=False, help="the images have no labels"
    )
    pack.add_argument("--extra-columns", metavar="NAME", nargs="+", help="columns to keep after the label")
    pack.add_argument("--classes", metavar="NAME", nargs="+", help="the class names, in the order of their numbers")
    pack.add_argument(
        "--mix", action=argparse.BooleanOptionalAction, help="store in a random order (default: only in a bucket)"
    )
    pack.add_argument("--skip-bad", action="store_true", help="leave out unreadable images, and count them")
    pack.add_argument("--workers", dest="num_workers", metavar="N", type=int, help="threads (default: one a core)")
    pack.add_argument("--overwrite", action="store_true", help="replace DST if it exists")

    doctor = command("doctor", _doctor, "Say why training is slow or validation lags. Exits with 1 on a data fault.")
    doctor.add_argument(
        "target", metavar="FILE.py:FUNCTION", help="returns a loader, or a tuple or dict of diagnose's arguments"
    )
    doctor.add_argument("--seconds", metavar="S", type=float, help="about how long to take (default: 10)")
    doctor.add_argument("--json", metavar="PATH", help="also write the diagnosis as JSON; - prints only that")

    gpu = command("gpu", _gpu, "Check every CUDA path against the CPU, and time it. Exits with 1 if a check fails.")
    gpu.add_argument("--out", metavar="DIR", type=Path, help="the folder for the record (default: runs/gpu-check)")
    gpu.add_argument("--seconds", metavar="S", type=float, default=290, help="the most to take (default: %(default)s)")
    gpu.add_argument("--only", metavar="PATTERN", nargs="+", default=[], help="only these checks, such as 'kernel*'")
    gpu.add_argument("--rehearse", action="store_true", help="on the CPU, with a simulated GPU; no figure counts")

    export = command("export", _export, "Make and run the guides and the tutorial for pytorch-ignite/examples.")
    export.add_argument("folder", metavar="DIR", type=Path, help="a new folder, or a clone of that repository")
    export.add_argument("--data", metavar="PATH", default="cifar10", help="CIFAR-10 as an .npz (default: download it)")
    export.add_argument("--only", metavar="NOTEBOOK", nargs="+", default=[], help="only from these of our notebooks")
    parameters(export, "such as epochs 10")
    export.add_argument("--overwrite", action="store_true", help="replace earlier exports")

    def for_checkout(name: str, handler: Callable[[argparse.Namespace], int], summary: str) -> argparse.ArgumentParser:
        each = command(name, handler, summary)
        each.add_argument("checkout", metavar="CHECKOUT", nargs="?", type=Path, default=Path(), help="(default: .)")
        each.add_argument("--only", metavar="NOTEBOOK", nargs="+", default=[], help="change no other notebook")
        return each

    colab = for_checkout("colab", _colab, "Give a checkout's notebooks their Colab badge, set-up cells and forms.")
    colab.add_argument("--repository", metavar="URL", help="set the repository's address on GitHub; none clears it")
    colab.add_argument("--check", action="store_true", help="change nothing, and exit with 1 if any is out of step")

    outputs = for_checkout("outputs", _outputs, "Run a checkout's notebooks, and keep their plots and text in them.")
    outputs.add_argument("--data", nargs=2, action="append", default=[], metavar=("NAME", "PATH"), help="a local copy")
    return parser


def _version() -> str:
    try:
        return metadata.version("loaderbench")
    except metadata.PackageNotFoundError:
        return "from a checkout that is not installed"


@interruptible()
def _run(arguments: argparse.Namespace) -> int:
    from loaderbench.suites.plan import make_plan
    from loaderbench.suites.suite import find_suite, parse_value

    overrides = {name: text if name == "data" else parse_value(name, text) for name, text in arguments.parameter}
    overrides |= {} if arguments.data is None else {"data": arguments.data}
    plan = make_plan(find_suite(arguments.suite), overrides, arguments.time_limit)

    from loaderbench.reporting.writing import write_reports
    from loaderbench.suites.preflight import prepare_data
    from loaderbench.suites.reuse import notebook_path
    from loaderbench.suites.runner import run_plan

    prepare_data((run.notebook, run.parameters) for run in plan.runs)
    folder = arguments.out or Path("runs", plan.manifest.suite)
    records = run_plan(plan, folder)
    print(f"\n{write_reports(folder)}\nOpen {folder / 'report.html'}. The records, notebooks and tables are beside it.")
    if failed := [record for record in records if record.status == "failed"]:
        _complain(
            f"{len(failed)} of {len(records)} runs failed; {notebook_path(folder, failed[0].slot)} shows where the "
            "first stopped. The same command tries them again and keeps the others."
        )
        return FAILED
    if all(record.status == "unavailable" for record in records):
        _complain("none of the loaders can run here.")
        return FAILED
    return 0


def _report(arguments: argparse.Namespace) -> int:
    from loaderbench.reporting.writing import write_reports

    print(write_reports(arguments.folder, arguments.history, arguments.plot))
    print(f"Open {arguments.folder / 'report.html'}.")
    return 0


def _check(arguments: argparse.Namespace) -> int:
    from loaderbench.reporting.rules.check import check, describe_findings
    from loaderbench.results.folder import load_results

    baseline = load_results(arguments.baseline) if arguments.baseline else None
    findings = check(load_results(arguments.folder), baseline, floors=arguments.goals)
    if baseline is None:
        print("Without --baseline, speed is not judged, and accuracy only against the stock loader's.")
    print(describe_findings(findings, everything=arguments.all))
    return FAILED if any(finding.blocks for finding in findings) else 0


@interruptible()
def _pack(arguments: argparse.Namespace) -> int:
    from loaderbench.data.packed.writer import pack

    options = {name: value for name, value in vars(arguments).items() if name != "handler" and value is not None}
    if len(arguments.source) == 1:  # several are shards, from a pattern that the shell expanded
        options["source"] = arguments.source[0]
    print(pack(**options).summary())
    return 0


def _doctor(arguments: argparse.Namespace) -> int:
    from loaderbench.diagnosis.target import UsersCodeError, as_arguments, call_target, users_code

    if arguments.json and Path(arguments.json).is_dir():
        raise ValueError(f"--json {arguments.json} is a folder. Name a file.")
    try:
        with redirect_stdout(sys.stderr):  # the user's own printing is no part of the report
            result = call_target(arguments.target)

            from loaderbench.diagnosis.doctor import diagnose

            options = as_arguments(result, inspect.signature(diagnose))
            options |= {} if arguments.seconds is None else {"seconds": arguments.seconds}
            diagnosis = users_code(lambda: diagnose(**options), "the diagnosis")
    except UsersCodeError as error:
        if frames := error.users_frames():
            print("".join(frames), end="", file=sys.stderr)
        _complain(str(error))
        return BAD_INPUT
    print(diagnosis.to_json() if arguments.json == "-" else diagnosis)
    if arguments.json not in (None, "-"):
        diagnosis.to_json(arguments.json)
    return FAILED if diagnosis.faults else 0


@interruptible()
def _gpu(arguments: argparse.Namespace) -> int:
    from loaderbench.gpu_check.command import check_gpu

    folder = arguments.out or Path("runs", "gpu-rehearsal" if arguments.rehearse else "gpu-check")
    findings = check_gpu(folder, arguments.rehearse, arguments.seconds, arguments.only, partial(print, flush=True))
    print(f"{findings.details_path(folder)} has each check's paths, traceback and output.")
    return 0 if findings.sound else FAILED


@interruptible()
def _export(arguments: argparse.Namespace) -> int:
    from loaderbench.publishing.export import export
    from loaderbench.suites.suite import parse_value

    overrides = {name: parse_value(name, text) for name, text in arguments.parameter}
    failures = export(arguments.folder, arguments.data, arguments.only, overrides, arguments.overwrite)
    for name, reason in failures.items():
        _complain(f"{name} was not exported. {reason}")
    return FAILED if failures else 0


def _colab(arguments: argparse.Namespace) -> int:
    from loaderbench.publishing.colab import stamp_all

    names = ", ".join(stamp_all(arguments.checkout, arguments.repository, arguments.only, arguments.check))
    if names and arguments.check:
        _complain(f"out of step: {names}. Run: loaderbench colab")
        return FAILED
    print(f"Updated {names}." if names else "The notebooks are in step.")
    return 0


@interruptible()
def _outputs(arguments: argparse.Namespace) -> int:
    from loaderbench.publishing.outputs import renew_outputs

    failures = renew_outputs(arguments.checkout, dict(arguments.data), arguments.only)
    for name, reason in failures.items():
        _complain(f"{name} keeps its old outputs. {reason}")
    return FAILED if failures else 0


def _complain(message: str) -> None:
    print(f"loaderbench: {message}", file=sys.stderr)
