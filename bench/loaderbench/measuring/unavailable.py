"""Recording that a contender cannot take part."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from loaderbench.contenders.contender import UnavailableError, UnsupportedError
from loaderbench.results.recording import save_record


@contextmanager
def unavailable_recorded(path: str | Path | None, notebook: str, parameters: Mapping[str, Any]) -> Iterator[None]:
    """If the contender cannot run, write a record that says why and gives the fix, and then stop the notebook."""
    try:
        yield
    except (UnavailableError, UnsupportedError) as error:
        save_record(path, notebook, parameters, unavailable=str(error))
        raise
