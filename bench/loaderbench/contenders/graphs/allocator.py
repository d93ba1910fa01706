"""tcmalloc, which DGL's "CPU Best Practices" advises. Without it, a large batch often gets fresh pages."""

import ctypes
import ctypes.util
import os
import shutil
import sys
from pathlib import Path


def tcmalloc_for(python: str) -> str | None:
    """The library to preload: that of this Python's environment, or else the system's."""
    if sys.platform != "linux":
        return None
    own = Path(shutil.which(python) or python).absolute().parent.parent / "lib" / "libtcmalloc.so.4"
    return str(own) if own.exists() else ctypes.util.find_library("tcmalloc")


def allocator_note() -> str:
    """What this process runs on. The system skips a library that it cannot preload, so the process itself is asked."""
    if os.name == "posix" and hasattr(ctypes.CDLL(None), "tc_malloc"):
        return "Ran with tcmalloc."
    return "Ran without tcmalloc, which can make it faster: see docs/benchmark.md."
