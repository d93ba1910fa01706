"""Row groups that cannot be read in place are unpacked once, each into a file of the cache folder."""

import shutil
import struct
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from loaderbench.data.byte_file import UnreadableFileError
from loaderbench.data.fingerprint import digest_of
from loaderbench.data.parquet.pages import NULL
from loaderbench.data.parquet.shard import Shard
from loaderbench.system.cache_folder import cache_dir, made_once

_ENTRY = struct.Struct("<qq")  # a value's offset and size. A copy is one for each row, and then the values
_ROWS_AT_ONCE = 32
_MORE_ROOM = "give a larger cache_limit or another cache_dir"


class UnpackedCopies:
    """Of one column of a shard. Those of an earlier version of the file are removed."""

    def __init__(self, shard: Shard, leaf: str) -> None:
        self._shard = shard
        self._leaf = leaf
        self._name = f"{digest_of([shard.file.name, leaf])}-{digest_of([shard.file.stamp(), shard.footer])}"

    def read(self, group: int, row: int) -> bytes | None:
        limited = self._shard.file.unpacking_folder
        folder = cache_dir() / "parquet" / "unpacked" if limited is None else limited.path
        path = folder / self._name / str(group)
        try:
            with self._open(group, path) as file:
                file.seek(row * _ENTRY.size)
                offset, size = _ENTRY.unpack(file.read(_ENTRY.size))
                file.seek(offset)
                return None if size == NULL else file.read(size)
        except UnreadableFileError:
            raise
        except (OSError, struct.error) as error:
            raise UnreadableFileError(
                f"{self._shard.file.name} has to be unpacked into {path.parent}, which failed ({error}). Empty that "
                f"folder, {'set LOADERBENCH_CACHE to one with room' if limited is None else _MORE_ROOM}, or write the "
                "file with compression='none'."
            ) from error

    def _open(self, group: int, path: Path) -> BinaryIO:
        write = partial(self._write, group)
        with suppress(FileNotFoundError):  # another reader may evict it at once
            return made_once(path, write).open("rb", buffering=0)
        return made_once(path, write).open("rb", buffering=0)

    def _write(self, group: int, path: Path) -> None:
        for other in path.parents[1].glob(f"{self._name.partition('-')[0]}-*"):
            if other.name != self._name:
                shutil.rmtree(other, ignore_errors=True)
        entries = bytearray()
        with path.open("wb") as file:
            offset = file.seek(self._shard.group_rows[group] * _ENTRY.size)
            for batch in self._shard.batches(self._leaf, [group], _ROWS_AT_ONCE):
                for value in batch.to_pylist():
                    entries += _ENTRY.pack(offset, NULL if value is None else len(value))
                    offset += file.write(value or b"")
            file.seek(0)
            file.write(entries)
        limited = self._shard.file.unpacking_folder
        if limited is not None and not limited.admit(offset, spares_since=path.stat().st_mtime_ns):
            raise OSError(f"a row group takes {offset:,} bytes")
