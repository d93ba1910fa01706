"""What this process may use of the machine."""

import math
import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")
_MEMORY_LIMITS = "memory.max", "memory.high", "memory.limit_in_bytes"


def cores() -> int:
    """The cores that this process may run on, or its cgroup's CPU quota, rounded up, if that is less."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(allowed, _cpu_quota(_PROCESS)))


def cpu_quota() -> float | None:
    """The cores' worth of time that the cgroup allows, if it sets a limit."""
    quota = _cpu_quota(_PROCESS)
    return quota if math.isfinite(quota) else None


def cpu_cgroups() -> list[Path]:
    """The folders of the CPU controller: this process's group, and those above it."""
    return list(_cgroups(_PROCESS, "cpu"))


def memory_bytes() -> int:
    """The machine's memory, or the cgroup's limit if that is less."""
    return int(min(os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE, _memory_limit(_PROCESS)))


def available_bytes() -> int:
    """The memory that could be had without swapping, within the cgroup's limit. All of it, where that is not known."""
    return int(min(memory_bytes(), _available(_PROCESS)))


def address_space_bytes() -> float:
    """The most that this process may map, as `ulimit -v` sets it."""
    lines = (line.split() for line in _lines(_PROCESS / "limits") if line.startswith("Max address space"))
    return min((int(words[3]) for words in lines if words[3].isdecimal()), default=math.inf)


def mounted_devices() -> dict[int, str]:
    """The type of file system on each device number. Empty but on Linux."""
    mounts = (line.split(" ") for line in _lines(_PROCESS / "mountinfo"))
    return {os.makedev(*map(int, words[2].split(":"))): words[-3] for words in mounts}


def local_ranks() -> int:
    """How many ranks torchrun has started on this machine."""
    return max(int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


def cores_per_rank(ranks: int | None = None) -> int:
    """`ranks` share this process's cores. By default, all that torchrun started here do."""
    return max(cores() // (ranks or local_ranks()), 1)


@cache
def _cpu_quota(process: Path) -> float:
    quotas = [math.inf]
    for group in _cgroups(process, "cpu"):
        match _limits(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                quotas.append(quota / period)
    return min(quotas)


@cache
def _memory_limit(process: Path) -> float:
    limits = (limit for group in _cgroups(process, "memory") for limit in _limits(group, *_MEMORY_LIMITS))
    return min(limits, default=math.inf)


def _available(process: Path) -> float:
    """Cached files count as available, since the system drops them when it needs the room."""
    amounts = [1024 * _statistics(process.parent / "meminfo").get("MemAvailable:", math.inf)]
    for group in _cgroups(process, "memory"):
        if limits := _limits(group, *_MEMORY_LIMITS):
            used = sum(_limits(group, "memory.current", "memory.usage_in_bytes"))
            counts = _statistics(group / "memory.stat")
            files = sum(counts.get(f"total_{name}", counts.get(name, 0)) for name in ("active_file", "inactive_file"))
            amounts.append(min(limits) - used + files)
    return min(amounts)


def _statistics(path: Path) -> dict[str, float]:
    return {name: int(number) for name, number, *_ in map(str.split, _lines(path))}


def _limits(group: Path, *names: str) -> list[int]:
    """The positive numbers in those of the files that exist. No limit is "max" in cgroup v2, and -1 in v1."""
    words = [word for name in names for line in _lines(group / name) for word in line.split()]
    return [int(word) for word in words if word.isdecimal() and int(word)]


def _cgroups(process: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's group and of those above it, whose limits bind it too."""
    paths = {}
    for line in _lines(process / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines(process / "mountinfo"):
        _, _, _, root, mount, *_, kind, _, options = line.split(" ")
        if kind in paths and (kind == "cgroup2" or controller in options.split(",")):
            inner = paths[kind].relative_to(root) if paths[kind].is_relative_to(root) else PurePosixPath()
            yield from (Path(mount, group) for group in (inner, *inner.parents))


def _lines(path: Path) -> list[str]:
    with suppress(OSError):
        return [os.fsdecode(line) for line in path.read_bytes().splitlines()]
    return []
