"""How every kernel is compiled."""

import os
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

from loaderbench.jit.cache import CompileCache
from loaderbench.system.signals import held_back

# Numba keeps one object for each type. Building an FFCV loader marks these read-only, in all that Numba has cached.
_ALTERED_BY_FFCV = (numba.uint8[::1], numba.uint8[:, ::1], numba.uint32[::1], numba.uint64[::1])
# Into kernels of several folders.
_INLINED = ("jit/vectors.py", "jit/simd.py", "jit/work_queue.py", "jit/atomics.py", "randomness.py")
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_RESEND_SECONDS = 0.1


def compiled(function: Callable[..., Any], signature: Any = None, variant: str = "", **options: Any) -> Any:
    """Compile with Numba: outside the GIL, and cached on disk wherever a cache folder is writable.

    A closure names its `variant`. Each then has cache files of its own, so processes that compile different variants
    at once cannot overwrite each other's. A closure may hold only plain constants, or its cache is never hit.
    """
    revision = _revision(Path(function.__code__.co_filename).parent)
    function.__qualname__ = "_".join([function.__name__, *variant.split(), revision])
    kernel = numba.njit(**_OPTIONS, **options)(function)
    for step in ("compile", "_compile_for_args"):  # the second also finds the arguments' types
        setattr(kernel, step, _compiling()(getattr(kernel, step)))
    with suppress(RuntimeError):  # no writable cache folder: compile in every process
        kernel._cache = CompileCache(function)
    if signature is not None:
        kernel.compile(signature)
        kernel.disable_compile()
    return kernel


@contextmanager
def _compiling() -> Iterator[None]:
    """Signals wait, since LLVM runs Python in callbacks and finalisers, where what a handler raises is discarded."""
    with global_compiler_lock, held_back():
        altered = [kind for kind in _ALTERED_BY_FFCV if not kind.mutable]
        for kind in altered:
            kind.mutable = True
        try:
            yield
        finally:
            for kind in altered:
                kind.mutable = False


@cache
def _revision(folder: Path) -> str:
    """Numba's cache watches a kernel's own file, but not the neighbours whose functions it has inlined."""
    paths = [*sorted(folder.glob("*.py")), *(Path(__file__).parents[1] / name for name in _INLINED)]
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in paths)):08x}"


def _before_fork() -> None:
    """Wait for any thread that compiles. A child would inherit its locks, held for ever."""
    with held_back(_resend_after_fork):
        global_compiler_lock.acquire()
        ffi.lib._lock.__enter__()


def _after_fork() -> None:
    ffi.lib._lock.__exit__()
    global_compiler_lock.release()


def _resend_after_fork(number: int) -> None:
    """What a handler raises is discarded in the hooks of a fork too."""
    threading.Timer(_RESEND_SECONDS, os.kill, (os.getpid(), number)).start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
