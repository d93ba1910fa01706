"""`loaderbench outputs`: running notebooks, and keeping what they show, so that it can be read without a run."""

import contextlib
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_output

from loaderbench.publishing.cells import PARAMETERS, SETUP, find_notebooks, load, save, tagged
from loaderbench.results.environment import describe_environment
from loaderbench.results.recording import portable
from loaderbench.suites.kernel import execute
from loaderbench.suites.notebook import BUNDLED
from loaderbench.suites.parameters import read_parameters

TIME_LIMIT = 3600
MOST_BYTES = 500_000
DIGITS = "mnist-5k"  # the one dataset whose images may be committed
WRITES = "**Writes:**"
PROGRESS_BAR = re.compile(r"\r *\r|\r[^\r\n]*\n?")  # tqdm's blanking of its line, or one drawing of it


def renew_outputs(checkout: Path, copies: Mapping[str, str], only: Sequence[str] = ()) -> dict[str, str]:
    """Run each notebook with the `shown_run` of its metadata. Returns why each that keeps its old outputs does.

    `copies` maps the names of datasets to local copies, which are read in place of a download.
    """
    notebooks = {path: load(path) for path in find_notebooks(checkout, only)}
    for name, copy in copies.items():
        if not Path(copy).exists():
            raise FileNotFoundError(f"{copy} does not exist. Give a copy of {name}, or leave it out to download it.")
    failures = {}
    for path, notebook in notebooks.items():
        print(f"Running {path.stem}", flush=True)
        if failure := _renew(notebook, copies):
            failures[path.stem] = failure
        else:
            save(notebook, path)
    return failures


def _renew(notebook: NotebookNode, copies: Mapping[str, str]) -> str | None:
    form = next(cell for cell in notebook.cells if tagged(cell, PARAMETERS))
    changed = dict(notebook.metadata.get("shown_run", {}))
    values = {name: each.default for name, each in read_parameters(form.source).items()} | changed
    dataset = str(values.get("data") or values.get("graph"))
    if dataset in copies:
        changed["data"] = str(Path(copies[dataset]).resolve())
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if failure := fill_outputs(notebook, folder, changed) or first_run_fault(notebook, folder):
            return failure
    for cell in code_cells(notebook):
        if dataset != DIGITS and "show_batch(" in cell.source:
            cell.outputs = [output for output in cell.outputs if output.output_type == "stream"]
    # An output, and no cell, so that it goes when a reader runs the notebook.
    form.outputs = [new_output("display_data", {"text/markdown": _describe_run(changed)})]
    if (size := len(nbformat.writes(notebook))) > MOST_BYTES:
        return f"It would take {size:,} bytes, and {MOST_BYTES:,} is the limit. Show fewer or smaller figures."
    return shown_path(notebook, *(str(Path(copy).resolve().parent) for copy in copies.values()))


def _describe_run(changed: Mapping[str, object]) -> str:
    import torch  # which takes seconds, so not before the arguments are checked

    environment = describe_environment("cuda" if torch.cuda.is_available() else "cpu")
    hardware = environment.hardware
    settings = ", ".join(f"`{name} = {value!r}`" for name, value in portable(changed).items())
    return (
        f"*The outputs below are from one small run on {environment.date[:10]}, with these defaults"
        f"{' except ' + settings if settings else ''}. Hardware: {hardware.cores} cores of {hardware.cpu}, "
        f"{hardware.accelerator or 'no GPU'}; torch {environment.packages['torch']}. "
        "Images of a dataset other than the bundled digits are left out.*"
    )


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """All but those that install."""
    return [cell for cell in notebook.cells if cell.cell_type == "code" and not tagged(cell, SETUP)]


def fill_outputs(
    notebook: NotebookNode, folder: Path, parameters: Mapping[str, object], prelude: str = ""
) -> str | None:
    """Run `prelude` and the notebook in `folder`, and give its cells their outputs. Returns why it failed, if so."""
    cells = code_cells(notebook)
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(folder):
        path = Path(temporary, "notebook.ipynb")
        save(NotebookNode(notebook, cells=[new_code_cell(prelude), *cells]), path)
        if failure := execute(path, path, parameters, TIME_LIMIT, lambda words: None):
            return failure + " See docs/benchmark.md." * failure.startswith("ModuleNotFoundError")
        executed = [cell for cell in load(path).cells[1:] if not tagged(cell, "injected-parameters")]
    for count, (cell, result) in enumerate(zip(cells, executed, strict=True), 1):
        cell.execution_count = count
        cell.outputs = cleaned(result.outputs, count)
    return None


def cleaned(outputs: Sequence[NotebookNode], count: int) -> list[NotebookNode]:
    """Without progress bars, and with printed text in one piece."""
    kept: list[NotebookNode] = []
    for output in outputs:
        if output.output_type == "execute_result":
            output.execution_count = count
        if "name" in output and kept and kept[-1].get("name") == output.name:
            kept[-1].text += output.text
        elif "application/vnd.jupyter.widget-view+json" not in output.get("data", ()):
            kept.append(output)
    for output in kept:
        if output.get("name") == "stdout":
            output.text = PROGRESS_BAR.sub("", output.text)
    return [output for output in kept if output.get("name") != "stdout" or output.text.strip()]


def first_run_fault(executed: NotebookNode, folder: Path) -> str | None:
    """What would trouble a newcomer: text in red, or a file in the working folder that the notebook did not name."""
    for cell in code_cells(executed):
        for output in cell.outputs:
            if output.get("name") == "stderr":
                return f"Code cell {cell.execution_count} writes to stderr, which shows in red: {output.text[:500]}"
    named = re.findall(r"`(.+?)`", executed.cells[0].source.partition(WRITES)[2])
    for path in folder.rglob("*"):
        if path.is_file() and not any(path.is_relative_to(folder / name) for name in named):
            return f"It writes {path.relative_to(folder)}. Name its folder after {WRITES} in the first cell."
    return None


def shown_path(notebook: NotebookNode, *more_roots: str) -> str | None:
    """Which cell shows a path of this machine, if one does."""
    roots = {sys.prefix, sys.base_prefix, tempfile.gettempdir(), str(Path.home()), str(BUNDLED.parent), *more_roots}
    pattern = re.compile(rf"({'|'.join(map(re.escape, roots - {'/'}))})[/\\]\S*")
    for cell in code_cells(notebook):
        texts = [output.get("text", "") for output in cell.outputs]
        texts += [text for each in cell.outputs for kind, text in each.get("data", {}).items() if "text/" in kind]
        if found := pattern.search("\n".join(texts)):
            return f"Code cell {cell.execution_count} prints {found[0]}, a path of this machine. Print only its name."
    return None
