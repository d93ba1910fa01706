"""`loaderbench export`: each contribution is built, run without this package, cleaned and written."""

import contextlib
import datetime
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from loaderbench.publishing.cells import PARAMETERS, SETUP, load, save, tagged
from loaderbench.publishing.guide import build_guide
from loaderbench.suites.kernel import execute
from loaderbench.suites.notebook import BUNDLED, Notebook
from loaderbench.suites.parameters import read_parameters
from loaderbench.suites.suggestion import suggest

TIME_LIMIT = 3600
WITHOUT_US = 'import sys\n\nsys.modules["loaderbench"] = None'


def export(
    destination: Path,
    data: str = "cifar10",
    only: Sequence[str] = (),
    overrides: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> dict[str, str]:
    """Write the contributions under `destination`. Returns why each that failed did; the others are still written."""
    guides = _guides(only, overrides or {})
    for target in (destination / path for path, _ in guides.values()):
        if target.exists() and not overwrite:
            raise FileExistsError(f"{target} exists. Replace it with --overwrite, or choose others with --only.")
        target.parent.mkdir(parents=True, exist_ok=True)

    from loaderbench.publishing.cifar_folder import ACCEPT, TRAIN_IMAGES, write_cifar_folder  # imports torch

    failures = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        if (count := write_cifar_folder(data, folder / "data")) != TRAIN_IMAGES:
            say(f"{data} has {count:,} training images, so these outputs are a trial and not CIFAR-10's.")
        for name, (path, guide) in guides.items():
            say(f"Running {name}")
            if failure := _run(guide, f"{WITHOUT_US}\n{ACCEPT}", folder):
                failures[name] = failure
            else:
                save(guide, destination / path)
                say(f"Wrote {destination / path}")
    return failures


def contributions() -> dict[str, NotebookNode]:
    """The bundled notebooks that are the source of one."""
    notebooks = {path.stem: load(path) for path in sorted(BUNDLED.glob("*.ipynb"))}
    return {name: notebook for name, notebook in notebooks.items() if "contribution" in notebook.metadata}


def _guides(only: Sequence[str], overrides: Mapping[str, Any]) -> dict[str, tuple[str, NotebookNode]]:
    sources, guides = contributions(), {}
    settable: set[str] = set()
    for name in [Path(name).stem for name in only] or sources:
        if name not in sources:
            raise ValueError(f"{name} is not the source of a contribution. {suggest(name, sources)}")
        form = next(cell.source for cell in sources[name].cells if tagged(cell, PARAMETERS))
        guide = build_guide(sources[name], overrides, datetime.date.today())
        guides[name] = sources[name].metadata.contribution.path, guide
        kept = [read_parameters(cell.source) for cell in guide.cells if tagged(cell, PARAMETERS)]
        notebook = Notebook(Path(f"{name}.ipynb"), [], read_parameters(form))
        for parameter in (parameter for cell in kept for parameter in cell):
            settable.add(parameter)
            if parameter in overrides:
                notebook.check(parameter, overrides[parameter])
    if unknown := [name for name in overrides if name not in settable]:
        cure = suggest(unknown[0], sorted(settable))
        raise ValueError(f"{unknown[0]} is not a setting of these contributions. {cure}")
    return guides


def _run(guide: NotebookNode, prelude: str, folder: Path) -> str | None:
    """Fill in the guide's outputs, or return why that failed."""
    cells = [cell for cell in guide.cells if cell.cell_type == "code" and not tagged(cell, SETUP)]
    save(NotebookNode(guide, cells=[new_code_cell(prelude), *cells]), folder / "guide.ipynb")
    with contextlib.chdir(folder):
        failure = execute(folder / "guide.ipynb", folder / "executed.ipynb", {}, TIME_LIMIT, lambda words: None)
    if failure:
        return failure + " See docs/install.md." * failure.startswith("ModuleNotFoundError")
    for count, (cell, executed) in enumerate(zip(cells, load(folder / "executed.ipynb").cells[1:], strict=True), 1):
        cell.execution_count, cell.outputs = count, cleaned(executed.outputs, count)
        if path := machine_path(cell.outputs):
            return f"Code cell {count} prints {path}, a path of this machine. Print only the file's name."
    guide.nbformat_minor = 4  # their generate.py lowers the version, which would make cell ids invalid
    for cell in guide.cells:
        cell.metadata = NotebookNode()
        del cell["id"]
    return None


def cleaned(outputs: list[NotebookNode], count: int) -> list[NotebookNode]:
    """Without warnings and progress bars, and with printed text in one piece."""
    kept: list[NotebookNode] = []
    for output in outputs:
        if output.output_type == "execute_result":
            output.execution_count = count
        if output.output_type != "stream":
            kept.append(output)
        elif output.name == "stdout" and kept and kept[-1].output_type == "stream":
            kept[-1].text += output.text
        elif output.name == "stdout":
            kept.append(output)
    return kept


def machine_path(outputs: list[NotebookNode]) -> str | None:
    roots = {sys.prefix, sys.base_prefix, tempfile.gettempdir(), str(Path.home()), str(BUNDLED.parent)} - {"/"}
    texts = [output.get("text", "") for output in outputs]
    texts += [text for each in outputs for kind, text in each.get("data", {}).items() if kind.startswith("text/")]
    found = re.search(rf"({'|'.join(map(re.escape, roots))})[/\\]\S*", "\n".join(texts))
    return found[0] if found else None
