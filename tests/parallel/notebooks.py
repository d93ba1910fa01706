"""Bundled notebooks with cells added, and what became of their ranks."""

import nbformat
import psutil

from loaderbench.suites.notebook import BUNDLED


def edited(name, path, before_training="", at_the_end=""):
    notebook = nbformat.read(BUNDLED / f"{name}.ipynb", 4)
    training = next(position for position, cell in enumerate(notebook.cells) if "trainer.run(" in cell.source)
    notebook.cells.insert(training, nbformat.v4.new_code_cell(f"import ignite.distributed as idist\n{before_training}"))
    notebook.cells.append(nbformat.v4.new_code_cell(at_the_end))
    nbformat.write(notebook, path)
    return path


def assert_ended(pids):
    def runs(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    psutil.wait_procs([psutil.Process(pid) for pid in pids if runs(pid)], timeout=20)
    assert not any(map(runs, pids))
