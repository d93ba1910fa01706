"""Asking git about a folder."""

import shutil
import subprocess
from pathlib import Path


def git(folder: Path, *arguments: str) -> bytes:
    """What the command prints. Empty if it fails, as outside a repository, or without git."""
    if not shutil.which("git"):
        return b""
    result = subprocess.run(["git", "--no-optional-locks", *arguments], cwd=folder, capture_output=True, check=False)
    return result.stdout if result.returncode == 0 else b""
