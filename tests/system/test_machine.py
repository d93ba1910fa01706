"""Limits of cgroups, in files laid out as Linux does."""

import os

import psutil
import pytest

from loaderbench.system import machine


@pytest.fixture
def lay_out(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(machine, "_PROCESS", tmp_path)

    def write(groups, files, root="/"):
        mounts = [
            "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw",
            f"30 22 0:26 {root} {tmp_path}/v2 rw shared:4 - cgroup2 cgroup2 rw,nsdelegate",
            f"31 22 0:27 {root} {tmp_path}/cpu rw - cgroup cgroup rw,cpu,cpuacct",
            f"32 22 0:28 {root} {tmp_path}/memory rw - cgroup cgroup rw,memory",
        ]
        for name, text in (files | {"cgroup": groups, "mountinfo": "\n".join(mounts)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def quota_v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("groups", "files", "root", "cores"),
    [
        ("0::/", {"v2/cpu.max": "400000 100000"}, "/", 4),
        ("0::/", {"v2/cpu.max": "max 100000"}, "/", 64),
        ("0::/", {"v2/cpu.max": "75000 50000"}, "/", 2),
        ("0::/", {"v2/cpu.max": "1000 100000"}, "/", 1),
        ("0::/", {"v2/cpu.max": "9900000 100000"}, "/", 64),
        ("0::/job/step", {"v2/job/cpu.max": "300000 100000", "v2/job/step/cpu.max": "800000 100000"}, "/", 3),
        ("0::/job/a:b", {"v2/job/a:b/cpu.max": "500000 100000", "v2/other/cpu.max": "100000 100000"}, "/", 5),
        ("5:cpuset:/x\n4:cpu,cpuacct:/a/b\n0::/", quota_v1("cpu/a", 600000) | quota_v1("cpu/a/b", -1), "/", 6),
        ("4:cpu,cpuacct:/docker/abc", quota_v1("cpu", 200000), "/docker/abc", 2),
        ("4:cpu,cpuacct:/", quota_v1("cpu", -1), "/", 64),
    ],
)
def test_cores_follow_the_tightest_quota(groups, files, root, cores, lay_out):
    lay_out(groups, files, root)
    assert machine.cores() == cores
    assert machine.cores_per_rank(2) == max(cores // 2, 1)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/a/b", {"v2/a/memory.max": 2**28, "v2/a/b/memory.max": "max"}),
        ("3:memory:/a", {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/a/memory.limit_in_bytes": 2**28}),
    ],
)
def test_memory_follows_the_tightest_limit(groups, files, lay_out):
    lay_out(groups, files)
    assert machine.memory_bytes() == 2**28


def test_without_cgroups_the_whole_machine_counts(lay_out):
    assert machine.cores() == 64
    assert machine.memory_bytes() == psutil.virtual_memory().total


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/a",
            {
                "v2/a/memory.max": 9000,
                "v2/a/memory.current": 8000,
                "v2/a/memory.stat": "active_file 500\ninactive_file 1500",
            },
        ),
        (
            "3:memory:/",
            {
                "memory/memory.limit_in_bytes": 9000,
                "memory/memory.usage_in_bytes": 8000,
                "memory/memory.stat": "inactive_file 7\ntotal_inactive_file 2000",
            },
        ),
    ],
)
def test_available_memory_is_the_limit_less_what_cannot_be_dropped(groups, files, lay_out):
    lay_out(groups, files)
    assert machine.available_bytes() == 3000


def test_mounts_and_the_address_space(lay_out):
    lay_out("0::/", {"limits": "Max stack size 8 unlimited bytes\nMax address space 4096 unlimited bytes"})
    assert machine.address_space_bytes() == 4096
    if os.name == "posix":
        assert machine.mounted_devices()[os.makedev(8, 1)] == "ext4"


@pytest.mark.parametrize(("limit", "quota"), [("150000 100000", 1.5), ("max 100000", None)])
def test_the_quota_is_kept_unrounded(lay_out, limit, quota):
    lay_out("0::/", {"v2/cpu.max": limit})
    assert machine.cpu_quota() == quota
