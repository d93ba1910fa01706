"""`loaderbench gpu`, as from a checkout that is not installed, on a machine with only the library's dependencies."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from functools import cache
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from loaderbench.cli import main
from loaderbench.gpu_check.record import FIRST_CHECK, REHEARSAL
from loaderbench.reporting.rows import gather
from loaderbench.results.folder import load_results

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.linux


@cache
def library_packages():
    """The library's dependencies and theirs, and the modules of all those."""
    waiting = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = set()
    while waiting:
        requirement = Requirement(waiting.pop())
        name = canonicalize_name(requirement.name)
        if name not in names and (requirement.marker is None or requirement.marker.evaluate({"extra": ""})):
            names.add(name)
            waiting += metadata.requires(name) or ()
    owners = metadata.packages_distributions()
    return sorted(names), [module for module in owners if names & set(map(canonicalize_name, owners[module]))]


def bare_python(folder, *arguments, planted=""):
    (folder / "sitecustomize.py").write_text(Path(__file__).with_name("bare.py").read_text() + planted)
    variables = {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT / 'bench'}", "CUDA_VISIBLE_DEVICES": ""}
    variables["REHEARSAL_PACKAGES"] = json.dumps(library_packages())
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)


def rehearse(folder, *options, planted=""):
    done = bare_python(folder, "-m", "loaderbench", "gpu", "--rehearse", "--seconds", "580", *options, planted=planted)
    out = folder / "runs" / "gpu-rehearsal"
    assert out.exists(), done.stderr
    return SimpleNamespace(done=done, out=out, details=json.loads((out / "cpu-rehearsal-checks.json").read_text()))


@pytest.fixture(scope="module")
def rehearsal(tmp_path_factory):
    pytest.importorskip("triton")
    return rehearse(tmp_path_factory.mktemp("rehearsal"))


@pytest.mark.parametrize(
    "code",
    [
        *(f"import {name}" for name in ("pydantic", "psutil", "scipy", "ignite", "papermill", "pytest")),
        "import importlib.metadata as m; m.version('loaderbench')",
    ],
)
def test_the_rehearsals_python_is_bare(code, tmp_path):
    assert "NotFoundError" in bare_python(tmp_path, "-c", code).stderr


def test_the_rehearsals_python_has_no_network(tmp_path):
    assert bare_python(tmp_path, "-c", "import socket; socket.getaddrinfo('127.0.0.1', 0)").returncode < 0


def test_every_check_passes_or_says_what_it_lacks(rehearsal):
    assert rehearsal.done.returncode == 0, rehearsal.done.stdout
    checks = rehearsal.details["checks"]
    assert {name: check["message"] for name, check in checks.items() if check["status"] != "passed"} == {
        "loader, a GPU that is not the current one": "it needs two GPUs",
        "ranks, one on NCCL": "it needs a GPU for each rank",
        "ranks, two on NCCL": "it needs a GPU for each rank",
        "graphs": "torch_geometric is not installed",
        "the profiler under ignite": "ignite is not installed",
    }
    assert rehearsal.details["paths"]["not taken"] == ["NCCL", "NCCL between two GPUs", "graphs on the GPU"]
    assert checks["kernel, Triton, bfloat16, channels-last"]["paths"] == ["Triton kernel", "mixing in the kernel"]


def test_the_report_opens_the_record_and_has_the_same_intervals(rehearsal):
    assert main(["report", str(rehearsal.out)]) == 0
    assert REHEARSAL in (rehearsal.out / "report.md").read_text()
    cases = {case.experiment: case for case in gather(load_results(rehearsal.out))}
    ratios = rehearsal.details["ratios"]
    assert len(ratios) == 4
    for name, printed in ratios.items():
        subject, _, loaders = name.partition(": ")
        experiment, measure = subject.split(", ")
        estimate = cases[experiment].estimate(*loaders.split(" over "), measure)
        expected = pytest.approx([estimate.low, estimate.value, estimate.high], rel=1e-3)
        assert [printed["low"], printed["value"], printed["high"]] == expected


def test_no_record_of_a_rehearsal_can_pass_for_a_gpus(rehearsal):
    records = load_results(rehearsal.out).records.values()
    assert len(records) == 6 and rehearsal.details["gpu"] is None
    for record in records:
        assert record.status == "ok" and record.slot.experiment.startswith("cpu-rehearsal")
        assert record.notes[0] == REHEARSAL and record.parameters["device"] == "cpu"
        assert record.environment.hardware.accelerator is None


def test_a_triton_that_crashes_costs_only_its_own_check(tmp_path):
    planted = """
class Crashing:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name.endswith(".triton_kernel"):
            os.abort()


sys.meta_path.insert(0, Crashing)
"""
    pytest.importorskip("triton")
    run = rehearse(tmp_path, "--only", FIRST_CHECK, "loader, plain", planted=planted)
    crashed, other = (run.details["checks"][name] for name in (FIRST_CHECK, "loader, plain"))
    assert run.done.returncode == 1 and (crashed["status"], other["status"]) == ("crashed", "passed")
    assert "load_triton" in crashed["output"]
    assert main(["check", str(run.out)]) == 1


def test_without_a_gpu_it_says_so_and_writes_nothing(tmp_path):
    done = bare_python(tmp_path, "-m", "loaderbench", "gpu")
    assert done.returncode == 2 and "Traceback" not in done.stderr and not (tmp_path / "runs").exists()
    assert shutil.which("nvidia-smi") or "no NVIDIA GPU" in done.stderr
