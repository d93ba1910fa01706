"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compiled(function: Callable[..., Any], signature: Any = None, variant: object = None, **options: Any) -> Any:
    """Compile with Numba: outside the GIL, and cached on disk wherever a cache folder is writable.

    A closure names its `variant`. Each then has cache files of its own, so processes that compile different variants
    at once cannot overwrite each other's. A closure may hold only plain constants, or its cache is never hit.
    """
    if variant is not None:
        function.__qualname__ = function.__name__ + "_" + "".join(c if c.isalnum() else "_" for c in str(variant))
    kernel = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no writable cache folder: compile in every process
        kernel.enable_caching()
    if signature is not None:
        kernel.compile(signature)
        kernel.disable_compile()
    return kernel
