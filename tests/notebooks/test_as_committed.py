"""What a reader finds in the notebooks without running them."""

import re

import pytest

from loaderbench import bookkeeping
from loaderbench.publishing.cells import load
from loaderbench.publishing.outputs import MOST_BYTES, WRITES, code_cells, first_run_fault
from loaderbench.suites.notebook import BUNDLED

NOTEBOOKS = sorted(BUNDLED.glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_of(path):
    return "\n".join(cell.source for cell in code_cells(load(path)))


@each_notebook
def test_it_shows_the_plots_of_one_whole_run_and_says_which(path, tmp_path):
    notebook = load(path)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1)), "run: loaderbench outputs"
    assert "Hardware: " in cells[0].outputs[0].data["text/markdown"]
    assert any("image/png" in output.get("data", ()) for cell in cells for output in cell.outputs)
    assert path.stat().st_size <= MOST_BYTES
    assert WRITES in notebook.cells[0].source and first_run_fault(notebook, tmp_path) is None


@each_notebook
def test_the_loader_is_in_view_and_bookkeeping_is_one_import(path):
    code = code_of(path)
    assert re.search(r"\blb\.(TensorizedLoader|NeighborLoader)\(", code)
    in_the_manual = {"parallel", "training.graphs", "training.trainer", "training.variance_reduction"}
    assert set(re.findall(r"(?:from|import) loaderbench\.([\w.]+)", code)) <= in_the_manual


def test_bookkeeping_holds_what_the_notebooks_use_and_no_more():
    used = {name for path in NOTEBOOKS for cell in load(path).cells for name in re.findall(r"\bbk\.(\w+)", cell.source)}
    assert used == set(dir(bookkeeping))
    for name in used:
        if "ffcv" not in bookkeeping.MODULES[name]:  # importing it changes torch's threads
            assert getattr(bookkeeping, name) is not None
