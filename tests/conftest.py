import importlib.util
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks PyPI for a newer release
os.environ.setdefault("LOADERBENCH_REPEAT_SECONDS", "off")  # tests run side by side: other load is no news

# Tests whose ids begin so are marked `long`.
LONG = (
    # Notebooks, suites, peers and training runs
    "tests/contenders/",
    "tests/docs/test_examples.py",
    "tests/gpu_check/test_command.py",
    "tests/measuring/",
    "tests/notebooks/",
    "tests/own/",
    "tests/parallel/",
    "tests/reporting/page/test_browser.py",
    "tests/suites/",
    "tests/test_mishaps.py",
    "tests/test_pretrained.py",
    "tests/training/",
    # The library's slowest: fuzzing, GPU kernels on the CPU, and ranks that each import a training library
    "tests/data/packed/test_fuzz.py",
    "tests/data/remote/test_processes.py",
    "tests/loading/frameworks/test_accelerate.py::test_two_processes",
    "tests/loading/gpu/test_kernels.py",
    "tests/loading/test_clients.py::test_two_ranks",
)


def pytest_itemcollected(item):
    if item.nodeid.startswith(LONG):
        item.add_marker("long")


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("needs Linux")
    if item.get_closest_marker("fork") and multiprocessing.get_all_start_methods()[0] != "fork":
        pytest.skip("needs workers that are forked by default")


def pytest_sessionstart():
    if os.environ.get("LOADERBENCH_REQUIRE_FFCV") and not importlib.util.find_spec("ffcv"):
        pytest.exit("LOADERBENCH_REQUIRE_FFCV is set and FFCV is not installed: see docs/benchmark.md.", returncode=1)
    if os.environ.get("LOADERBENCH_REQUIRE_SEAWEEDFS") and not shutil.which("weed"):
        pytest.exit("LOADERBENCH_REQUIRE_SEAWEEDFS is set and weed is not on PATH: see docs/remote.md.", returncode=1)


@pytest.hookimpl(wrapper=True)
def pytest_timeout_set_timer(settings):
    """A test that runs out of time loses the processes that it started. Its clean-up might wait for them for ever."""
    if settings.method != "signal":  # as on Windows, where a timeout ends the whole run
        return (yield)
    earlier = set(psutil.Process().children(recursive=True))
    result = yield
    fail = signal.getsignal(signal.SIGALRM)

    def kill_and_fail(number, frame):
        for process in set(psutil.Process().children(recursive=True)) - earlier:
            with suppress(psutil.Error):
                process.kill()
        fail(number, frame)

    signal.signal(signal.SIGALRM, kill_and_fail)
    return result


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOADERBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def test_data():
    """The folder of real datasets."""
    folder = os.environ.get("LOADERBENCH_TEST_DATA")
    if not folder:
        pytest.skip("set LOADERBENCH_TEST_DATA to the folder of real datasets")
    return Path(folder)


@pytest.fixture
def run_on_two_ranks(pytestconfig):
    """Calls torchrun with a script and its arguments. The ranks see no GPU, or ignite would give each its own."""

    def run(*arguments):
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        command = [*torchrun, "--nproc-per-node=2", *arguments]
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        subprocess.run(command, cwd=pytestconfig.rootpath, env=environment, check=True, timeout=300)

    return run
