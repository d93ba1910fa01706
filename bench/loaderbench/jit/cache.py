"""Numba's cache of compiled kernels, in which a file that cannot be read or written costs only a compilation."""

import hashlib
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps


class CompileCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # the folder is full, read-only or gone
            super().save_overload(signature, result)


class _CheckedFiles(IndexDataCacheFile):
    """Machine code has a checksum, since damaged code would be run.

    The checksum covers the key too: processes that save at the same time may give one file name to two signatures.
    """

    def save(self, key: Any, data: Any) -> None:
        name = _name(key)
        content = dumps(data)
        entry = zlib.crc32(name + content), content
        try:
            super().save(name, entry)
        except Exception:  # the index may be damaged, and unpickling then raises anything
            self.flush()
            super().save(name, entry)

    def load(self, key: Any) -> Any:
        name = _name(key)
        try:
            checksum, content = super().load(name)
            sound = checksum == zlib.crc32(name + content)
        except Exception:  # no entry, or a damaged one
            return None
        return pickle.loads(content) if sound else None


def _name(key: Any) -> bytes:
    """Keys hold Numba's types. Unpickling a damaged one would alter that type for the whole process."""
    return hashlib.sha256(repr(key).encode()).digest()
