"""Notebook files, and the tags of their cells."""

from collections.abc import Sequence
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from loaderbench.suites.suggestion import suggest
from loaderbench.system.atomic_files import atomic_path

SETUP = "setup"
PARAMETERS = "parameters"


def tagged(cell: NotebookNode, *tags: str) -> bool:
    return not set(tags).isdisjoint(cell.metadata.get("tags", ()))


def find_notebooks(checkout: Path, only: Sequence[str]) -> list[Path]:
    """A checkout's notebooks, or `only` some of them."""
    folder = checkout / "notebooks"
    paths = {path.stem: path for path in sorted(folder.glob("*.ipynb"))}
    if not paths:
        raise FileNotFoundError(f"{folder} holds no notebook. Run this in a checkout of loaderbench, or name one.")
    names = [Path(name).stem for name in only] or list(paths)
    if unknown := [name for name in names if name not in paths]:
        raise ValueError(f"{unknown[0]} is not a notebook of {folder}. {suggest(unknown[0], paths)}")
    return [paths[name] for name in names]


def load(path: Path) -> NotebookNode:
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise ValueError(f"{path} cannot be read as a notebook: {error}") from None


def save(notebook: NotebookNode, path: Path) -> None:
    with atomic_path(path) as temporary:
        nbformat.write(notebook, temporary)
