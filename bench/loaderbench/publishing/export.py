"""`loaderbench export`: each contribution is built, run without this package, cleaned and written."""

import datetime
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nbformat import NotebookNode

from loaderbench.publishing.cells import PARAMETERS, load, save, tagged
from loaderbench.publishing.guide import build_guide
from loaderbench.publishing.outputs import code_cells, fill_outputs, shown_path
from loaderbench.suites.notebook import BUNDLED, Notebook
from loaderbench.suites.parameters import read_parameters
from loaderbench.suites.suggestion import suggest

WITHOUT_US = 'import sys\n\nsys.modules["loaderbench"] = None'


def export(
    destination: Path,
    data: str = "cifar10",
    only: Sequence[str] = (),
    overrides: Mapping[str, Any] | None = None,
    overwrite: bool = False,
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
            print(f"{data} has {count:,} training images, so these outputs are a trial and not CIFAR-10's.")
        for name, (path, guide) in guides.items():
            print(f"Running {name}")
            if failure := _run(guide, f"{WITHOUT_US}\n{ACCEPT}", folder):
                failures[name] = failure
            else:
                save(guide, destination / path)
                print(f"Wrote {destination / path}")
    return failures


def contributions() -> dict[str, NotebookNode]:
    """The bundled notebooks that are the source of one."""
    notebooks = {path.stem: load(path) for path in sorted(BUNDLED.glob("*.ipynb"))}
    return {name: notebook for name, notebook in notebooks.items() if "contribution" in notebook.metadata}


def _guides(only: Sequence[str], overrides: Mapping[str, Any]) -> dict[str, tuple[str, NotebookNode]]:
    sources = contributions()
    guides = {}
    settable = []
    for name in [Path(name).stem for name in only] or sources:
        if name not in sources:
            raise ValueError(f"{name} is not the source of a contribution. {suggest(name, sources)}")
        form = next(cell.source for cell in sources[name].cells if tagged(cell, PARAMETERS))
        guide = build_guide(sources[name], overrides, datetime.date.today())
        guides[name] = sources[name].metadata.contribution.path, guide
        kept = [read_parameters(cell.source) for cell in guide.cells if tagged(cell, PARAMETERS)]
        notebook = Notebook(Path(f"{name}.ipynb"), [], read_parameters(form))
        for parameter in (parameter for cell in kept for parameter in cell):
            settable.append(parameter)
            if parameter in overrides:
                notebook.check(parameter, overrides[parameter])
    if unknown := [name for name in overrides if name not in settable]:
        raise ValueError(f"{unknown[0]} is not a setting of these contributions. {suggest(unknown[0], settable)}")
    return guides


def _run(guide: NotebookNode, prelude: str, folder: Path) -> str | None:
    """Fill in the guide's outputs, without any warnings, or return why that failed."""
    if failure := fill_outputs(guide, folder, {}, prelude):
        return failure
    for cell in code_cells(guide):
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    if failure := shown_path(guide):
        return failure
    guide.nbformat_minor = 4  # their generate.py lowers the version, which would make cell ids invalid
    for cell in guide.cells:
        cell.metadata = NotebookNode()
        del cell["id"]
    return None
