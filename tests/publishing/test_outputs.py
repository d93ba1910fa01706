import io
import sys

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from tqdm import tqdm

from loaderbench.publishing.cells import load, save
from loaderbench.publishing.outputs import cleaned, first_run_fault, renew_outputs, shown_path

PICTURE = "def show_batch():\n    display({'image/png': 'AAAA'}, raw=True)\n\nshow_batch()\nprint(len(data) > 8, size)"


def toy(*sources, outputs=()):
    form = new_code_cell('data = "cifar10"\nsize = 1', metadata={"tags": ["parameters"]})
    cells = [new_code_cell(source, outputs=list(outputs), execution_count=2) for source in sources]
    title = new_markdown_cell("# `other`\n\n**Writes:** to `runs/toy/`.")
    return new_notebook(cells=[title, form, *cells], metadata={"shown_run": {"size": 7}})


def test_a_run_is_kept_without_its_pictures_and_one_that_shows_a_path_changes_nothing(tmp_path):
    good, bad = (tmp_path / "notebooks" / name for name in ("good.ipynb", "bad.ipynb"))
    good.parent.mkdir()
    save(toy(PICTURE), good)
    save(toy("print(data)"), bad)
    (tmp_path / "copy.npz").touch()
    sources = [cell.source for cell in load(good).cells]
    before = bad.read_bytes()

    failures = renew_outputs(tmp_path, {"cifar10": str(tmp_path / "copy.npz")})
    assert list(failures) == ["bad"] and "a path of this machine" in failures["bad"] and bad.read_bytes() == before
    _, form, cell = cells = load(good).cells
    assert [each.source for each in cells] == sources and cell.outputs == [new_output("stream", text="True 7\n")]
    assert "`size = 7`, `data = 'copy.npz'`" in form.outputs[0].data["text/markdown"]
    with pytest.raises(FileNotFoundError, match="Give a copy of cifar10"):
        renew_outputs(tmp_path, {"cifar10": str(tmp_path / "absent.npz")})


@pytest.mark.parametrize("leave", [True, False])
def test_progress_bars_go_and_the_text_around_them_stays(leave):
    stream = io.StringIO()
    for epoch in range(2):
        list(tqdm(range(3), file=stream, leave=leave, mininterval=0))
        print("Epoch", epoch, file=stream)
    outputs = cleaned([new_output("stream", text=letter) for letter in stream.getvalue()], 1)
    assert [output.text for output in outputs] == ["Epoch 0\nEpoch 1\n"]


def test_a_warning_and_its_path_are_found(tmp_path):
    warned = toy("", outputs=[new_output("stream", name="stderr", text=f"{sys.prefix}/lib/a.py: Warning")])
    assert "shows in red" in first_run_fault(warned, tmp_path)
    assert f"{sys.prefix}/lib/a.py" in shown_path(warned) and shown_path(toy()) is None


@pytest.mark.parametrize(("folder", "named"), [("runs/toy/records", True), ("runs/more", False), ("other", False)])
def test_a_file_must_lie_in_a_folder_that_the_notebook_names(tmp_path, folder, named):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "a.json").touch()
    assert (first_run_fault(toy(), tmp_path) is None) == named
