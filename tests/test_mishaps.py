"""`pack` and `run`, killed at random moments and short of disk space. Each command runs in a fork of this process."""

import multiprocessing
import os
import random
import resource
import signal
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from tqdm import tqdm

import loaderbench as lb
from loaderbench.cli import main
from loaderbench.data.packed.layout import PackedFileError
from loaderbench.results.folder import load_results
from loaderbench.suites import runner  # noqa: F401 (so that no fork spends its time importing it)
from tests.data.pictures import encoded, picture
from tests.suites.toy import write_toy_suite

STOPS = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT]
ROUNDS = int(os.environ.get("LOADERBENCH_TEST_KILLS", 2))  # of each signal
PACK = ["pack", "set", "out/a.lbp", "--quality", "80", "--overwrite", "--workers", "2"]
RUN = ["run", "toy.yaml", "--out", "out"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def start(arguments, largest_file=None):
    """The process, once the command has begun, and a pipe with what it says on stderr."""

    def command():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
        tqdm.set_lock(threading.RLock())  # forks share tqdm's own lock, which a killed one would leave held
        if largest_file is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        with open(writing, "w", buffering=1) as sys.stderr, open(os.devnull, "w") as sys.stdout:
            print(file=sys.stderr)
            status = main(arguments)
        os._exit(status)

    reading, writing = os.pipe()
    process = multiprocessing.get_context("fork").Process(target=command)
    process.start()
    os.close(writing)
    os.read(reading, 1)
    return process, reading


def finish(process, reading):
    with open(reading) as pipe:
        said = pipe.read()
    process.join()
    return process.exitcode, said


def stopped(arguments, stop, seconds):
    process, reading = start(arguments)
    time.sleep(seconds)
    os.kill(process.pid, stop)
    status, said = finish(process, reading)
    assert status in (0, 130, -stop) and "Traceback" not in said, said
    return status


@pytest.fixture
def whole():
    """The packed file's bytes, and the seconds that it took."""
    Path("set").mkdir()
    jpeg = encoded(picture(200, 300))
    for number in range(150):
        Path("set", f"{number}.jpg").write_bytes(jpeg)
    lb.pack("set", "out/a.lbp", quality=80, progress=False)
    began = time.monotonic()
    assert finish(*start(PACK))[0] == 0
    return Path("out/a.lbp").read_bytes(), time.monotonic() - began


def test_a_killed_pack_keeps_the_old_file_and_the_next_one_clears_up(whole):
    (content, seconds), rng = whole, random.Random(0)
    for stop in STOPS * 2 * ROUNDS:
        before = set(Path("out").iterdir())
        stopped(PACK, stop, rng.uniform(0.05, 1) * seconds)
        assert Path("out/a.lbp").read_bytes() == content
        assert stop == signal.SIGKILL or set(Path("out").iterdir()) <= before
        for partial in Path("out").glob(".*.lbp"):
            if partial.read_bytes() != content:
                with pytest.raises(PackedFileError):
                    lb.open_dataset(partial)
    assert finish(*start(PACK))[0] == 0 and os.listdir("out") == ["a.lbp"]


def test_pack_without_room(whole):
    content, _ = whole
    for room in (0, 100, len(content) // 2, len(content) - 1):
        status, said = finish(*start(PACK, room))
        assert status == 2 and "no room for out/a.lbp" in said and "Free some space" in said, said
        assert os.listdir("out") == ["a.lbp"] and Path("out/a.lbp").read_bytes() == content


def finished_records():
    if not Path("out/suite.json").exists():
        return {}
    return {slot: record for slot, record in load_results(Path("out")).records.items() if record}


def processes_here():
    others = [one for one in psutil.process_iter(["cwd", "cmdline"]) if one.pid != os.getpid()]
    return [one.info["cmdline"] for one in others if one.info["cwd"] == os.getcwd()]


def test_a_killed_run_loses_nothing_finished_and_leaves_no_process(tmp_path):
    write_toy_suite(tmp_path, f"loaders: [a]\nseeds: {list(range(2 * ROUNDS))}")
    rng, kept = random.Random(0), {}
    for stop in STOPS * ROUNDS:
        stopped(RUN, stop, rng.uniform(0.05, 2))
        deadline = time.monotonic() + 60
        while left := processes_here():
            assert time.monotonic() < deadline, left
            time.sleep(0.05)
        assert kept.items() <= finished_records().items()
        kept = finished_records()
        assert all(record.status == "ok" for record in kept.values())
    assert finish(*start(RUN))[0] == 0
    assert kept.items() <= finished_records().items() and len(finished_records()) == 2 * ROUNDS
    assert not list(Path("out").rglob("*.partial*"))


def test_run_without_room(tmp_path):
    write_toy_suite(tmp_path, "loaders: [a, b]")
    assert finish(*start([*RUN, "-p", "loader", "a"]))[0] == 0
    kept = finished_records()
    for room in (0, 1500):  # not even the manifest; not the notebook
        status, said = finish(*start(RUN, room))
        assert status == 2 and "no room to write to out" in said and "goes on from the finished" in said, said
        assert finished_records() == kept and not list(Path("out").rglob("*.partial*"))
    assert finish(*start(RUN))[0] == 0 and len(finished_records()) == 2
