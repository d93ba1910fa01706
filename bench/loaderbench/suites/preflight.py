"""Downloading a suite's data and seeing that it suits the notebook: once, before the runs, with no time limit."""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from loaderbench.data.download import download_folder
from loaderbench.data.sources import NAMES
from loaderbench.own.paths import is_import_path
from loaderbench.suites.notebook import Notebook, read_notebook

OPENERS = ("open_dataset", "open_splits")
PACKAGED = "mnist-5k"
PHOTOS = "imagenette"


def prepare_data(jobs: Iterable[tuple[Path, Mapping[str, Any]]]) -> None:
    """Takes each run's notebook and parameters. Raises `ValueError` or `OSError`, with the command to give instead."""
    seen = set()
    read = cache(read_notebook)
    for path, given in jobs:
        notebook = read(path)
        parameters = {name: each.default for name, each in notebook.parameters.items()} | dict(given)
        deciding = [parameters.get(name) for name in ("data", "graph", "study", "model", "backbone")]
        if (job := json.dumps([str(path), deciding], default=str)) not in seen:
            seen.add(job)
            _prepare(notebook, parameters)


def _prepare(notebook: Notebook, parameters: Mapping[str, Any]) -> None:
    """torch is imported only where there is something to do, since that takes seconds."""
    data = parameters.get("data")
    if notebook.bundled and "graph" in parameters:
        from loaderbench.graphs.opening import open_graph

        open_graph(data or parameters["graph"], parameters["graph"])
        return
    if not data or is_import_path(data):  # the trial of the user's code opens that
        return
    opens = notebook.bundled or any(opener in cell for cell in notebook.code for opener in OPENERS)
    if opens and data in NAMES and data != PACKAGED and not download_folder(data).exists():
        from loaderbench.data.opening import open_dataset

        open_dataset(data)
    is_small_and_known = data in NAMES and data != PHOTOS
    if notebook.bundled and (not is_small_and_known or parameters.get("study") == "photos"):
        from loaderbench.suites.suitability import require_suitable

        require_suitable(notebook.path.stem, parameters)
