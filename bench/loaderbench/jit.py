"""How every kernel is compiled."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

# Numba keeps one object for each type. Building an FFCV loader marks these read-only, in all that Numba has cached.
_ALTERED_BY_FFCV = (numba.uint8[::1], numba.uint8[:, ::1], numba.uint32[::1], numba.uint64[::1])
_INLINED = ("vectors.py", "loading/randomness.py", "loading/kernels/simd.py")  # into kernels of several folders
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Callable[..., Any], signature: Any = None, variant: str = "", **options: Any) -> Any:
    """Compile with Numba: outside the GIL, and cached on disk wherever a cache folder is writable.

    A closure names its `variant`. Each then has cache files of its own, so processes that compile different variants
    at once cannot overwrite each other's. A closure may hold only plain constants, or its cache is never hit.
    """
    revision = _revision(Path(function.__code__.co_filename).parent)
    function.__qualname__ = "_".join([function.__name__, *variant.split(), revision])
    kernel = numba.njit(**_OPTIONS, **options)(function)
    for step in ("compile", "_compile_for_args"):  # the second also finds the arguments' types
        setattr(kernel, step, _unaltered_types()(getattr(kernel, step)))
    with suppress(RuntimeError):  # no writable cache folder: compile in every process
        kernel.enable_caching()
    if signature is not None:
        kernel.compile(signature)
        kernel.disable_compile()
    return kernel


@contextmanager
def _unaltered_types() -> Iterator[None]:
    with global_compiler_lock:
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
    paths = [*sorted(folder.glob("*.py")), *(Path(__file__).parent / name for name in _INLINED)]
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in paths)):08x}"
