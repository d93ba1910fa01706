"""Stepping in where a library offers no hook."""

import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any


def divert(function: Any, handler: Callable[..., Any]) -> None:
    """Have every call of `function` run `handler(original, *args, **kwargs)`.

    The function's code is replaced rather than its name, since scripts hold it by `from library import function`.
    """
    original = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    original.__annotations__ = function.__annotations__
    function.__wrapped__ = original  # keeps its signature
    function.__code__ = _diverted.__code__
    function.__defaults__ = None
    function.__kwdefaults__ = {"_handler": partial(handler, original)}


def _diverted(*args: Any, _handler: Callable[..., Any], **kwargs: Any) -> Any:
    return _handler(*args, **kwargs)


def caller_module() -> str:
    """The module that called the function which asks."""
    return str(sys._getframe(2).f_globals.get("__name__"))
