import importlib.util
import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks PyPI for a newer release

TESTS = Path(__file__).parent
# Every test here is marked `long`. They run notebooks and suites, each in a process of its own.
LONG = [
    "docs/test_examples.py",
    "notebooks",
    "own",
    "parallel",
    "suites",
    "test_mishaps.py",
    "test_pretrained.py",
]


def pytest_itemcollected(item):
    if any(item.path.is_relative_to(TESTS / name) for name in LONG):
        item.add_marker("long")


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("needs Linux")
    if item.get_closest_marker("fork") and multiprocessing.get_all_start_methods()[0] != "fork":
        pytest.skip("needs workers that are forked by default")


def pytest_sessionstart():
    if os.environ.get("LOADERBENCH_REQUIRE_FFCV") and not importlib.util.find_spec("ffcv"):
        pytest.exit("LOADERBENCH_REQUIRE_FFCV is set and FFCV is not installed: see docs/benchmark.md.", returncode=1)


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
