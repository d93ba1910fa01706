"""Who had the cores between two moments: this program, other programs, the hypervisor, or nobody."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import astuple, dataclass
from importlib.util import find_spec
from pathlib import Path

from loaderbench.system.machine import cpu_cgroups

TICK = 0.01  # seconds, to which the system rounds its counters
_PROC = Path("/proc")


@dataclass(frozen=True)
class CpuTimes:
    """Seconds, summed over the cores that this process may use. Only the difference of two readings means anything."""

    wall: float = 0.0
    own: float = 0.0  # this process, the other ranks of this machine, and all that they started
    others: float = 0.0
    stolen: float = 0.0
    idle: float = 0.0
    throttled: float = 0.0  # the time for which the cgroup's quota was used up
    neighbours: float = 0.0  # other programs under that quota

    def __add__(self, other: "CpuTimes") -> "CpuTimes":
        return CpuTimes(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __sub__(self, other: "CpuTimes") -> "CpuTimes":
        return CpuTimes(*(a - b for a, b in zip(astuple(self), astuple(other), strict=True)))


def cpu_times_reader() -> Callable[[], CpuTimes]:
    """Where the system does not tell, as on Windows or under gVisor, nobody else seems to be there."""
    if sys.platform == "linux":
        return LinuxCounters().read
    if sys.platform == "darwin" and find_spec("psutil"):
        return _from_psutil
    return lambda: CpuTimes(wall=time.perf_counter())


def _from_psutil() -> CpuTimes:
    import psutil

    first = psutil.Process(os.getppid() if "LOCAL_RANK" in os.environ else None)
    own = os.times().children_user + os.times().children_system
    for process in (first, *first.children(recursive=True)):
        with suppress(psutil.Error):
            own += sum(process.cpu_times()[:2])
    system = psutil.cpu_times()
    return CpuTimes(time.perf_counter(), own, sum(system) - system.idle - own, idle=system.idle)


class LinuxCounters:
    """Reads /proc with the standard library alone."""

    def __init__(self, proc: Path = _PROC) -> None:
        self._proc = proc
        self._cgroups = cpu_cgroups()
        self._parents: dict[int, int] = {}  # kept, since reading every process's takes long on a large machine

    def read(self) -> CpuTimes:
        """Busy time is sampled at ticks, but idle time is measured. So the others' time is what is left over."""
        processes = self._own_processes()
        ended = sum(map(self._ended_children_seconds, processes))
        count, ticks = self._ticks(os.sched_getaffinity(0))
        wall = time.perf_counter()
        own = ended + sum(map(process_seconds, processes))
        if not any(ticks):
            return CpuTimes(wall, own)
        _, _, _, idle, iowait, irq, softirq, stolen = (value * TICK for value in ticks)
        others = count * wall - idle - iowait - irq - softirq - stolen - own
        used, throttled = quota_seconds(self._cgroups)
        return CpuTimes(wall, own, others, stolen, idle + iowait, throttled, used - own if used else 0.0)

    def _ticks(self, allowed: set[int]) -> tuple[int, list[int]]:
        """The number of cores, and their counters. A container may list the host's cores, or renumber its own."""
        lines = [line.split() for line in _text(self._proc / "stat").splitlines() if line.startswith("cpu")]
        rows = {words[0]: [int(word) for word in words[1:9]] for words in lines}
        total = rows.pop("cpu", [])
        chosen = [rows[name] for core in allowed if (name := f"cpu{core}") in rows]
        if len(chosen) < len(allowed) or len(chosen) == len(rows):
            return len(rows), total  # rounded only once
        return len(chosen), [sum(column) for column in zip(*chosen, strict=True)]

    def _own_processes(self) -> list[int]:
        present = [int(name) for name in os.listdir(self._proc) if name.isdecimal()] if self._proc.is_dir() else []
        self._parents = {pid: self._parents.get(pid) or self._number(pid, 4) for pid in present}
        children: dict[int, list[int]] = {}
        for pid, parent in self._parents.items():
            children.setdefault(parent, []).append(pid)
        found = [self._first_process()]
        for pid in found:
            found += children.pop(pid, [])
        return found

    def _first_process(self) -> int:
        """This one or, for a rank, its launcher: the nearest ancestor that is no rank."""
        pid = os.getpid()
        while "\0LOCAL_RANK=" in "\0" + _text(self._proc / f"{pid}/environ") and self._parents.get(pid, 0) > 1:
            pid = self._parents[pid]
        return pid

    def _ended_children_seconds(self, pid: int) -> float:
        return self._number(pid, 16, 17) * TICK

    def _number(self, pid: int, *fields: int) -> int:
        """The sum of these fields of the process's status, numbered as in `man 5 proc`. Its name may hold anything."""
        words = _text(self._proc / f"{pid}/stat").rpartition(")")[2].split()
        return sum(int(words[field - 3]) for field in fields) if words else 0


def process_seconds(pid: int) -> float:
    """From the clock that `clock_getcpuclockid` would name, which is not rounded. Zero if the process has gone."""
    with suppress(OSError):
        return time.clock_gettime(~pid << 3 | 2)
    return 0.0


def quota_seconds(folders: Iterable[Path]) -> tuple[float, float]:
    """The CPU time used, and the time spent throttled, by the innermost of these cgroups that has a quota."""
    for folder in folders:
        counts = {name: int(number) for name, number in map(str.split, _text(folder / "cpu.stat").splitlines())}
        if counts.get("nr_periods"):
            if "usage_usec" in counts:
                return counts["usage_usec"] / 1e6, counts["throttled_usec"] / 1e6
            return int(_text(folder / "cpuacct.usage") or 0) / 1e9, counts["throttled_time"] / 1e9
    return 0.0, 0.0


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_bytes().decode(errors="replace")
    return ""
