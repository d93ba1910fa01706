import os
import subprocess
import sys

import pytest

from loaderbench.system import load
from loaderbench.system.load import LinuxCounters, quota_seconds

pytestmark = pytest.mark.linux
BURN = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\ninput()"


def test_a_grandchilds_time_is_our_own_while_it_lives_and_after_its_end():
    counters = LinuxCounters()
    start = counters.read()
    command = ["sh", "-c", '"$0" -c "$1"; echo; read line', sys.executable, BURN]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as shell:
        shell.stdout.readline()
        living = counters.read()
        shell.stdin.write(b"\n")
        shell.stdout.readline()
        orphaned = counters.read()
    for reading in (living, orphaned, counters.read()):
        assert (reading - start).own == pytest.approx(0.35, abs=0.12)


class FakeProc:
    """Four cores. We are process 12, a rank beside 13 under the launcher 11; 20 is another program."""

    def __init__(self, folder, monkeypatch, allowed):
        self.folder, self.now = folder, 0
        for pid, parent in {1: 0, 10: 1, 11: 10, 12: 11, 13: 11, 14: 13, 20: 10}.items():
            (folder / str(pid)).mkdir()
            (folder / f"{pid}/stat").write_text(f"{pid} (a) b 7) S {parent}" + " 0" * 40)
            (folder / f"{pid}/environ").write_text("A=1\0" + "LOCAL_RANK=0\0" * (pid in (12, 13, 14)))
        monkeypatch.setattr(os, "getpid", lambda: 12)
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: allowed)
        monkeypatch.setattr(load.time, "perf_counter", lambda: self.now)
        monkeypatch.setattr(load, "cpu_cgroups", list)
        rates = {12: 0.5, 13: 0.25, 14: 0.125, 20: 1}
        monkeypatch.setattr(load, "process_seconds", lambda pid: self.now * rates.get(pid, 0))

    def one_second(self, idle, stolen):
        counters, readings = LinuxCounters(self.folder), []
        for self.now in (1, 2):
            rows = {"": (sum(idle), sum(stolen))} | dict(enumerate(zip(idle, stolen, strict=True)))
            lines = [f"cpu{n} 0 0 0 {a * self.now} 0 0 0 {b * self.now} 0 0" for n, (a, b) in rows.items()]
            (self.folder / "stat").write_text("\n".join([*lines, "ctxt 5"]))
            readings.append(counters.read())
        spent = readings[1] - readings[0]
        return pytest.approx((spent.own, spent.others, spent.stolen, spent.idle))


@pytest.mark.parametrize(
    ("allowed", "expected"),
    [
        ({0, 1, 2, 3}, (0.875, 1.525, 0.1, 1.5)),
        ({0, 1}, (0.875, 0.525, 0.1, 0.5)),
        ({8, 9, 10, 11}, (0.875, 1.525, 0.1, 1.5)),  # a container that renumbers its cores
    ],
)
def test_only_our_cores_count_and_other_ranks_are_our_own(tmp_path, monkeypatch, allowed, expected):
    assert FakeProc(tmp_path, monkeypatch, allowed).one_second([50, 0, 0, 100], [0, 10, 0, 0]) == expected


def test_counters_that_stay_at_zero_show_no_other_program(tmp_path, monkeypatch):
    assert FakeProc(tmp_path, monkeypatch, {0, 1}).one_second([0, 0], [0, 0]) == (0.875, 0, 0, 0)


def test_the_group_that_has_the_quota_is_read_in_both_versions_of_cgroups(tmp_path):
    files = {
        "free/cpu.stat": "usage_usec 9\nnr_periods 0\nthrottled_usec 0",
        "v2/cpu.stat": "usage_usec 3000000\nnr_periods 4\nthrottled_usec 500000",
        "v1/cpu.stat": "nr_periods 4\nthrottled_time 500000000",
        "v1/cpuacct.usage": "3000000000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert quota_seconds([tmp_path / "free", tmp_path / "absent"]) == (0, 0)
    for version in ("v1", "v2"):
        assert quota_seconds([tmp_path / "free", tmp_path / version]) == (3, 0.5)
