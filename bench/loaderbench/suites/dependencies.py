"""What a run of the user's code read, so that its record is reused only while all of that is unchanged."""

import importlib.util
import json
import os
import stat
import sys
import sysconfig
import time
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Literal

import xxhash

from loaderbench.data.fingerprint import digest_of
from loaderbench.results.environment import PACKAGE
from loaderbench.results.record import Frozen
from loaderbench.system.cache_folder import cache_dir

TRACER = Path(__file__).with_name("tracer")
SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/run/user", "/usr/lib", "/usr/share")
MOST_READ_BYTES = 1 << 24  # a larger file is known by its size and times
ABSENT = "absent"
UNSETTLED = "changed during the run"

Kind = Literal["file", "folder", "variable"]


class Dependencies(Frozen):
    """A digest of each file, folder and environment variable. The paths are this machine's."""

    states: dict[Kind, dict[str, str]]

    def unchanged(self) -> bool:
        return all(
            _state(kind, os.fsdecode(name.encode("latin-1"))) == state
            for kind, states in self.states.items()
            for name, state in states.items()
        )


class Trace:
    """One run's log. It leaves out the system, this package, its cache, and what the runner writes to `output`."""

    def __init__(self, log: Path, output: Path) -> None:
        self._log = log
        self._output = output
        log.touch()
        self._started = log.stat().st_ctime_ns  # by the clock that stamps files

    def environment(self) -> dict[str, str]:
        """The variables under which a process, and every Python process that it starts, writes to the log."""
        folders: list[str | Path] = [
            *SYSTEM_FOLDERS,
            sysconfig.get_path("stdlib"),
            PACKAGE,
            cache_dir(),
            self._log.parent,
        ]
        folders += [Path(sys.prefix, name) for name in ("lib", "share", "etc")]
        folders += [self._output.absolute() / name for name in ("records", "notebooks")]
        settings = [str(self._log), [os.path.join(folder, "") for folder in folders], os.path.join(PACKAGE, "")]
        search = [str(TRACER), *filter(None, [os.environ.get("PYTHONPATH")])]
        return {"LOADERBENCH_TRACE": json.dumps(settings), "PYTHONPATH": os.pathsep.join(search)}

    def dependencies(self) -> Dependencies:
        used: dict[str, set[str]] = defaultdict(set)
        for line in os.fsdecode(self._log.read_bytes()).split("\0")[:-1]:
            kind, _, name = line.partition(" ")
            used[kind].add(name)
        files = set(map(_source, used["file"])) - used["written"]
        names: dict[Kind, set[str]] = {
            "file": {file for file in files if os.path.dirname(file) not in used["folder"]},
            "folder": used["folder"],
            "variable": used["variable"],
        }
        during = range(self._started + 1, time.time_ns())
        # Latin-1 keeps any bytes of a name, and JSON keeps only text.
        states = {
            kind: {os.fsencode(name).decode("latin-1"): _state(kind, name, during) for name in sorted(found)}
            for kind, found in names.items()
        }
        return Dependencies(states=states)


def file_state(file: str) -> str:
    """A digest that changes with the file."""
    return _state("file", file)


def _source(file: str) -> str:
    """An import opens a module's bytecode in place of its source."""
    try:
        return importlib.util.source_from_cache(file) if file.endswith(".pyc") else file
    except ValueError:
        return file


def _state(kind: Kind, name: str, unsettled: range = range(0)) -> str:
    """A file that was last changed at one of the `unsettled` times may have been read as it was before."""
    if kind == "variable":
        return digest_of([os.environ.get(name)])
    try:
        if kind == "folder":
            with os.scandir(name) as entries:
                listed = [entry for entry in entries if entry.name != "__pycache__"]
            files = {entry.name: entry.stat() for entry in listed if entry.is_file()}
            if any(each.st_ctime_ns in unsettled for each in files.values()):
                return UNSETTLED
            stamps = sorted((file, *_stamp(each)) for file, each in files.items())
            return digest_of([sorted(entry.name for entry in listed), stamps])
        status = os.stat(name)
        if not stat.S_ISREG(status.st_mode):
            return ABSENT
        return UNSETTLED if status.st_ctime_ns in unsettled else _content(name, *_stamp(status))
    except OSError:
        return ABSENT


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=1 << 20)
def _content(file: str, size: int, *times: int) -> str:
    return digest_of([size, *times] if size > MOST_READ_BYTES else [xxhash.xxh3_64_hexdigest(Path(file).read_bytes())])
