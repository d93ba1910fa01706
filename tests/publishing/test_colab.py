import logging
import shutil

import nbformat
import papermill
import pytest

from loaderbench.cli import main
from loaderbench.publishing.address import Address, parse_address
from loaderbench.publishing.cells import load, tagged
from loaderbench.publishing.colab import stamp_all
from loaderbench.suites.notebook import BUNDLED
from loaderbench.suites.parameters import read_parameters

NOTEBOOKS = sorted(BUNDLED.glob("*.ipynb"))


def contents(checkout):
    return {path.name: path.read_bytes() for path in (checkout / "notebooks").iterdir()}


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "notebooks").mkdir()
    for name in ("siamese.ipynb", "ffcv_with_ignite.ipynb"):
        shutil.copy(BUNDLED / name, tmp_path / "notebooks")
    stamp_all(tmp_path, "none")
    return tmp_path


def test_every_notebook_is_in_step():
    assert stamp_all(BUNDLED.parent, check=True) == [], "run: loaderbench colab"


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_papermill_reads_every_field_without_a_warning(path, caplog):
    notebook = load(path)
    nbformat.validate(notebook)
    first, form = [cell for cell in notebook.cells if cell.cell_type == "code"][:2]
    assert "colab-badge.svg" in notebook.cells[0].source and tagged(first, "setup") and tagged(form, "parameters")
    assert ('"graph"' in first.source) == path.name.startswith("graph")
    with caplog.at_level(logging.WARNING):
        theirs = papermill.inspect_notebook(str(path))
    ours = read_parameters(form.source)
    assert {name: each["default"] for name, each in theirs.items()} == {name: each.value for name, each in ours.items()}
    assert all(each.is_field for each in ours.values()) and not caplog.records


def test_one_command_sets_the_address_everywhere_and_another_takes_it_back(checkout, capsys):
    before = contents(checkout)
    assert b"no public address" in before["siamese.ipynb"]
    command = ["colab", str(checkout), "--repository", "https://github.com/owner/name/tree/v1"]
    assert main([*command, "--check"]) == 1 and contents(checkout) == before
    assert main(command) == 0 and main(["colab", str(checkout), "--check"]) == 0
    cells = load(checkout / "notebooks" / "siamese.ipynb").cells
    assert "(https://colab.research.google.com/github/owner/name/blob/v1/notebooks/siamese.ipynb)" in cells[0].source
    assert 'install_from = "git+https://github.com/owner/name@v1"' in cells[1].source
    assert main(["colab", str(checkout), "--repository", "none"]) == 0 and contents(checkout) == before


def test_a_fault_in_one_notebook_changes_none(checkout, capsys):
    (checkout / "notebooks" / "zz.ipynb").write_text("{")
    before = contents(checkout)
    assert main(["colab", str(checkout), "--repository", "owner/name"]) == 2
    assert "zz.ipynb cannot be read" in capsys.readouterr().err and contents(checkout) == before


@pytest.mark.parametrize(
    "text",
    [
        "owner/a.b",
        "https://github.com/owner/a.b/",
        " https://www.GitHub.com/owner/a.b.git\r\n",
        "git@github.com:owner/a.b.git",
        "git+https://github.com/owner/a.b@main",
    ],
)
def test_an_address_is_read_as_people_copy_it(text):
    assert parse_address(text) == Address("owner/a.b", "main")


@pytest.mark.parametrize("text", ["loaderbench", "https://example.org/owner/name", 'owner/name"', "owner/..", "a/b/c"])
def test_any_other_address_is_refused(text):
    with pytest.raises(ValueError, match="OWNER/NAME"):
        parse_address(text)
