"""A download that goes on where an earlier one stopped."""

import hashlib
from collections.abc import Sequence
from functools import partial
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from loaderbench.system.cache_folder import cache_dir
from loaderbench.system.progress import progress_stream

SILENCE_SECONDS = 60  # a slow server may take as long as it needs, but not a silent one


def download_folder(name: str) -> Path:
    """Where a dataset that is known by name lies, once it is whole."""
    return cache_dir() / "datasets" / name


def download(mirrors: Sequence[str], md5: str, path: Path) -> None:
    """Complete `path`, which may hold the start of the file. After a failure it keeps what may still be right."""
    path.touch()
    failure: Exception | None = None
    # What an earlier call left may be wrong, and then the first mirror is asked once more.
    for url in [*mirrors[: bool(path.stat().st_size)], *mirrors]:
        try:
            _complete(url, path)
        except (OSError, HTTPException) as error:
            failure = error
            continue
        with path.open("rb") as file:
            if hashlib.file_digest(file, partial(hashlib.md5, usedforsecurity=False)).hexdigest() == md5:
                return
        failure = OSError(f"{url} gave a file with the wrong checksum")
        path.write_bytes(b"")
    raise OSError(str(failure)) from failure


def _complete(url: str, path: Path) -> None:
    """A broken connection is made again for as long as each one gets further."""
    while True:
        before = path.stat().st_size
        try:
            return _append(url, path, before)
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return None  # nothing is left
            if path.stat().st_size <= before:
                raise


def _append(url: str, path: Path, start: int) -> None:
    headers = {"User-Agent": "loaderbench"} | ({"Range": f"bytes={start}-"} if start else {})
    with urlopen(Request(url, headers=headers), timeout=SILENCE_SECONDS) as reply:
        if reply.status != HTTPStatus.PARTIAL_CONTENT:  # the server sends the whole file
            start = 0
        total = None if reply.length is None else start + reply.length
        bar = tqdm(
            desc=url.rpartition("/")[2], initial=start, total=total, unit="B", unit_scale=True, file=progress_stream()
        )
        with bar, path.open("ab" if start else "wb", buffering=0) as file:
            while block := reply.read1(1 << 20):
                bar.update(file.write(block))
        if reply.length:
            raise ConnectionError(f"{url} broke off")
