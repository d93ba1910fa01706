"""Compiling each of FFCV's operations once a process, where FFCV would do it again for every loader."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np
from ffcv.pipeline.compiler import Compiler

_compiled: dict[Hashable, Any] = {}


@contextmanager
def compiled_operations_reused() -> Iterator[None]:
    """Loaders built in this block share the machine code of equal operations.

    FFCV compiles each operation on its own, from a closure. The result depends only on the function, the values it
    closes over, and whether it is parallel; batch and image sizes arrive as arguments. So steady speed is untouched,
    and a process's first loader still waits for the compiler as a user's would.
    """
    original, compile_anew = vars(Compiler)["compile"], Compiler.compile

    def compile_once(code: Any, signature: Any = None) -> Any:
        key = (_identity(code), str(signature), Compiler.num_threads > 1)
        if key not in _compiled:
            _compiled[key] = compile_anew(code, signature)
        return _compiled[key]

    Compiler.compile = staticmethod(compile_once)
    try:
        yield
    finally:
        Compiler.compile = original


def _identity(value: Any) -> Hashable:
    if isinstance(value, FunctionType):
        return value.__code__, tuple(_identity(cell.cell_contents) for cell in value.__closure__ or ())
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return type(value), value
