"""Running a notebook as a newcomer does."""

from loaderbench.publishing.cells import load
from loaderbench.publishing.outputs import fill_outputs, first_run_fault


def run_quietly(path, tmp_path, parameters):
    """It must end, show nothing in red, and leave in an empty working folder only what it says it writes."""
    notebook = load(path)
    folder = tmp_path / "working folder"
    folder.mkdir(exist_ok=True)
    assert fill_outputs(notebook, folder, parameters) is None
    assert first_run_fault(notebook, folder) is None
    return notebook
