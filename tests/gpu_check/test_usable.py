import re
import shutil
import subprocess

import pytest

from loaderbench.gpu_check.usable import Driver, Trial, ask_driver, why_unusable

BUILT = ("sm_75", "sm_80", "sm_90", "sm_120", "compute_120")
NO_IMAGE = "CUDA error: no kernel image is available for execution on the device"
NO_DRIVER = "Found no NVIDIA driver on your system."
T4 = Driver(("Tesla T4",), "580.82.07", on_bus=True)
OLD = Driver(("Tesla T4",), "550.54.15", on_bus=True)


def trial(error, **fields):
    return Trial("2.11.0", "13.0", error, **fields)


@pytest.mark.parametrize(
    ("driver", "tried", "words"),
    [
        (Driver(), trial(NO_DRIVER), "no NVIDIA GPU.*--rehearse"),
        (Driver(), Trial("2.11.0+cpu", None, "Torch not compiled with CUDA enabled"), "no NVIDIA GPU"),
        (T4, Trial("2.11.0+cpu", None, "Torch not compiled with CUDA enabled"), r"Tesla T4.*\+cpu is a CPU build"),
        (Driver(on_bus=True), trial(NO_DRIVER), "no driver answers.*--gpus all"),
        (Driver(error="Driver/library version mismatch"), trial("Error 804"), "Restart the machine"),
        (OLD, trial("Error 803"), r"driver 550\.54\.15 is too old.*CUDA 13\.0.*580 or newer"),
        (
            Driver(),
            trial("The NVIDIA driver on your system is too old (found version 12040)."),
            "the driver is too old",
        ),
        (T4, trial(NO_IMAGE, capability=(6, 0), architectures=BUILT), r"\(sm_60\).*an older CUDA"),
        (T4, trial(NO_IMAGE, capability=(12, 0), architectures=BUILT[:3]), r"\(sm_120\).*a newer CUDA"),
        (T4, trial("No CUDA GPUs are available", visible=""), "CUDA_VISIBLE_DEVICES is ''"),
        (OLD, trial("CUDA error: out of memory", capability=(7, 5), visible="0"), "It says: CUDA error: out of memory"),
    ],
)
def test_each_cause_has_its_own_fix(driver, tried, words):
    assert re.search(words, why_unusable(driver, tried))


def test_a_gpu_that_works_is_never_refused():
    assert why_unusable(OLD, trial("")) is None and why_unusable(Driver(), trial("")) is None


@pytest.mark.linux
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo 'A, 1, 580.1, Default'; echo 'B, 580.1, Exclusive_Process'", (("A, 1", "B"), "580.1", True, "")),
        ("echo 'Failed to initialize NVML'; echo more; exit 18", ((), "", False, "Failed to initialize NVML")),
    ],
)
def test_nvidia_smis_answer_is_read(script, expected, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    driver = ask_driver()
    assert (driver.cards, driver.version, driver.exclusive, driver.error) == expected


@pytest.mark.linux
@pytest.mark.parametrize(("status", "steps"), [(0, 5), (1, 5), (2, 2)])
def test_run_gpu_stops_without_a_usable_gpu_and_goes_on_after_a_failed_check(status, steps, tmp_path, pytestconfig):
    shutil.copy(pytestconfig.rootpath / "run_gpu.sh", tmp_path)
    for name in ("install.sh", "run_tests.sh", "run_benchmark.sh"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "ran $*"\n[ "$2 $3" != "loaderbench gpu" ] || exit {status}\n')
        (tmp_path / name).chmod(0o755)
    done = subprocess.run([tmp_path / "run_gpu.sh", tmp_path / "out"], capture_output=True, text=True)
    assert (done.returncode, len(done.stdout.splitlines())) == (status, steps)
