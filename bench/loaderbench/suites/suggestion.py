"""The fix for a mistyped name."""

import difflib
from collections.abc import Iterable


def suggest(name: object, known: Iterable[str]) -> str:
    names = list(known)
    close = difflib.get_close_matches(str(name).lower(), names, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(names)}."
