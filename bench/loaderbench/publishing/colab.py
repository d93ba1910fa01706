"""Giving each notebook its badge, its set-up cells and its form. Doing so twice changes nothing."""

import copy
import inspect
import re
from collections.abc import Sequence
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from loaderbench.publishing.address import COLAB, Address, parse_address, read_address, write_address
from loaderbench.publishing.bootstrap import set_up
from loaderbench.publishing.cells import PARAMETERS, SETUP, find_notebooks, load, save, tagged
from loaderbench.publishing.forms import as_form
from loaderbench.suites.parameters import read_parameters

BADGE = f"[![Open in Colab]({COLAB}/assets/colab-badge.svg)]"
NO_ADDRESS = (
    "loaderbench has no public address yet. Give its git URL here, or leave this empty and upload the wheel that "
    "`pip wheel --no-deps .` builds in a checkout."
)


def stamp_all(
    checkout: Path, repository: str | None = None, only: Sequence[str] = (), check: bool = False
) -> list[str]:
    """Bring the notebooks into step, or with `check` leave them. Returns the names of those that were out of step."""
    folder = checkout / "notebooks"
    paths = find_notebooks(checkout, only)
    if only and repository is not None:
        raise ValueError("--repository changes every notebook. Leave out --only.")

    address = read_address(folder) if repository is None else parse_address(repository)
    changed = {}
    for path in paths:
        notebook = load(path)
        try:
            if (new := stamped(notebook, path.name, address)) != notebook:
                changed[path] = new
        except (ValueError, SyntaxError) as error:
            raise ValueError(f"{path}: {error}") from None
    if not check:
        if repository is not None:
            write_address(folder, address)
        for path, new in changed.items():
            save(new, path)
    return [path.name for path in changed]


def stamped(notebook: NotebookNode, name: str, address: Address | None) -> NotebookNode:
    notebook = copy.deepcopy(notebook)
    cells = [cell for cell in notebook.cells if not tagged(cell, SETUP)]
    form = next((cell for cell in cells if tagged(cell, PARAMETERS)), None)
    if form is None or cells[0].cell_type != "markdown":
        raise ValueError("It needs a first cell of Markdown with its title, and a cell tagged `parameters`.")
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")

    form.source = as_form(form.source, ("loader", "model") if "open_splits(" in code else ())
    loader = read_parameters(form.source).get("loader")
    graphs = name.startswith("graph")
    if loader and "ffcv" in loader.choices and not graphs:  # it cannot load graphs, so it is not built for them
        cells.insert(cells.index(form) + 1, _peer_cell("loader"))
    elif re.search(r"^(from|import) ffcv\b", code, re.MULTILINE):
        cells.insert(cells.index(form) + 1, _peer_cell('"ffcv"'))
    cells.insert(1, _first_cell(address, ["bench", "graph"] if graphs else ["bench"]))

    link = f"({address.on_colab(name)})" if address else f'({COLAB} "Choose Upload there, and pick this file")'
    title, *text = [part for part in cells[0].source.split("\n\n") if not part.startswith(BADGE)]
    cells[0].source = "\n\n".join([title, BADGE + link, *text])
    notebook.cells = cells
    notebook.nbformat_minor = max(notebook.nbformat_minor, 5)  # cells have ids from 4.5 on
    for number, cell in enumerate(cells):
        cell.setdefault("id", f"cell-{number}")
    return notebook


def _first_cell(address: Address | None, extras: list[str]) -> NotebookNode:
    arguments = ", ".join(f'"{extra}"' for extra in extras)
    return _setup_cell(
        "install-missing",
        '# @title Install what is missing, and keep the present torch { display-mode: "form" }',
        f"# @markdown {'A git URL, or the path of an uploaded wheel.' if address else NO_ADDRESS}",
        f'install_from = "{address.for_pip if address else ""}"  # @param {{type: "string"}}',
        "\n",
        inspect.getsource(set_up),
        "",
        f"set_up(install_from, {arguments})",
    )


def _peer_cell(loader: str) -> NotebookNode:
    return _setup_cell(
        "install-chosen",
        "from loaderbench.publishing.installing import install_chosen",
        "",
        f"install_chosen({loader})  # FFCV is built on first use, which takes some minutes",
    )


def _setup_cell(name: str, *lines: str) -> NotebookNode:
    return new_code_cell("\n".join(lines), id=name, metadata={"tags": [SETUP]})
