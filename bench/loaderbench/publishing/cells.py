"""Notebook files, and the tags of their cells."""

from pathlib import Path

import nbformat
from nbformat import NotebookNode

from loaderbench.system.atomic_files import atomic_path

SETUP, PARAMETERS = "setup", "parameters"


def tagged(cell: NotebookNode, *tags: str) -> bool:
    return not set(tags).isdisjoint(cell.metadata.get("tags", ()))


def load(path: Path) -> NotebookNode:
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise ValueError(f"{path} cannot be read as a notebook: {error}") from None


def save(notebook: NotebookNode, path: Path) -> None:
    with atomic_path(path) as temporary:
        nbformat.write(notebook, temporary)
