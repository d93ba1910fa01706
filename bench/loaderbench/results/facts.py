"""Facts about the code and the machine that a run was made with. They need none of the benchmark's extras."""

import json
import platform
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from loaderbench.system.machine import cores, cpu_quota, memory_bytes
from loaderbench.system.processor import processor, vector_bits

PACKAGE = Path(__file__).resolve().parents[1]
MEASURED_PACKAGES = re.compile(
    r"loaderbench|torch|torchvision|pytorch-ignite|numpy|numba|pillow|simplejpeg|ffcv|turboloader|spdl|nvidia-dali.*"
    r"|torch-geometric|pymetis|obstore|pyarrow|datasets|litdata|webdataset"
)


def environment_facts(device: str = "cpu") -> dict[str, Any]:
    """The fields of a record's `Environment`."""
    commit, modified = _commit()
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": commit,
        "modified": modified,
        "packages": package_versions(),
        "hardware": hardware_facts(device),
    }


def package_versions() -> dict[str, str]:
    """Versions of Python and of the installed packages that can move a result."""
    installed = {(package.name or "").lower().replace("_", "-"): package for package in metadata.distributions()}
    names = sorted(filter(MEASURED_PACKAGES.fullmatch, installed))
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}


def hardware_facts(device: str = "cpu") -> dict[str, Any]:
    """The fields of a record's `Hardware`."""
    cpu = processor()
    return {
        "cpu": cpu.name,
        "cores": cores(),
        "memory_gib": round(memory_bytes() / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
        "accelerator": _accelerator(device),
        "cpu_family": cpu.family,
        "cpu_model": cpu.model,
        "vector_bits": vector_bits(),
        "cpu_quota": cpu_quota(),
    }


def _accelerator(device: str) -> str | None:
    torch = sys.modules.get("torch")  # a process that has not imported torch has used no accelerator
    if torch is None or device == "cpu":
        return None
    if device.startswith("cuda") and torch.cuda.is_available():
        return str(torch.cuda.get_device_name(device))
    return device


def _commit() -> tuple[str | None, bool]:
    # A virtual environment may lie inside somebody else's repository, so the package itself must be tracked.
    if git(PACKAGE, "ls-files", "__init__.py"):
        commit = git(PACKAGE, "rev-parse", "HEAD").decode().strip() or None
        return commit, bool(git(PACKAGE, "status", "--porcelain", ".", "../../notebooks"))
    try:
        origin = json.loads(metadata.distribution("loaderbench").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:  # a copy of the source, without git
        return None, False
    return origin.get("vcs_info", {}).get("commit_id"), False


def git(folder: Path, *arguments: str) -> bytes:
    """What the command prints. Empty if it fails, as outside a repository, or without git."""
    if not shutil.which("git"):
        return b""
    result = subprocess.run(["git", "--no-optional-locks", *arguments], cwd=folder, capture_output=True, check=False)
    return result.stdout if result.returncode == 0 else b""
