"""What a DataLoader's workers and their parent tell each other about the passes over one data set.

DataLoader tells a data set nothing when a pass starts, and gives each worker a copy. So the first worker to start a
pass writes it in a small file, where the others find it. Until there is a worker there is no file.
"""

import json
import multiprocessing
import os
import secrets
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from torch.utils.data import get_worker_info


class WorkerState:
    def __init__(self) -> None:
        self._stem = os.path.join(tempfile.gettempdir(), f"loaderbench-ids-{secrets.token_hex(8)}")
        weakref.finalize(self, _remove, self._stem)

    def exists(self) -> bool:
        return os.path.exists(self._path())

    @contextmanager
    def opened(self) -> Iterator[dict[str, Any]]:
        """Its content, for this process alone to read and change."""
        path = Path(self._path())
        with FileLock(f"{path}.lock").acquire(poll_interval=0.0005):
            content = json.loads(path.read_text()) if path.exists() else {}
            yield content
            path.with_suffix(".new").write_text(json.dumps(content))
            path.with_suffix(".new").replace(path)

    def _path(self) -> str:
        """Ranks that were started from one parent each have their own."""
        parent = multiprocessing.parent_process() if get_worker_info() is not None else None
        return f"{self._stem}-{os.getpid() if parent is None else parent.pid}"


def _remove(stem: str) -> None:
    for suffix in ("", ".lock"):
        Path(f"{stem}-{os.getpid()}{suffix}").unlink(missing_ok=True)
