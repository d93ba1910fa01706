from pathlib import Path

import pytest

from loaderbench.publishing.forms import as_form
from loaderbench.suites.notebook import Notebook
from loaderbench.suites.parameters import read_parameters

PLAIN = """\
loader: str = "a"  # one of: a, b
model: str | None = None  # one of: None, x, y,
#   z
shown: str | None = "a"  # one of: a, None
depth: int = 18  # one of: 18, 50
side: int | None = 500  # None keeps the size, as with side=0
rate: float = 1e-3
blur = True
label: str = "né #1"  # shown as it is
sizes: list[int] = [1, 2]"""
VALUES = [None, True, 18, 19, 0.5, "a", "z", [3]]


def accepted(source):
    notebook, passed = Notebook(Path("own.ipynb"), [], read_parameters(source)), []
    for name in notebook.parameters:
        for value in VALUES:
            try:
                notebook.check(name, value)
                passed.append((name, value))
            except ValueError:
                pass
    return passed


@pytest.mark.parametrize("importable", [(), ("loader", "model")])
def test_a_form_has_the_values_and_the_checks_of_the_plain_cell(importable):
    form, plain_names, form_names = as_form(PLAIN, importable), {}, {}
    exec(PLAIN, {}, plain_names)
    exec(form, {}, form_names)
    del plain_names["__annotations__"], form_names["__annotations__"]
    assert form_names == plain_names and accepted(form) == accepted(PLAIN)
    assert [name for name, value in accepted(form) if value is None] == ["model", "shown", "side"]
    assert as_form(form, importable) == form and "|" not in form


def test_each_kind_gets_its_widget():
    lines = as_form(PLAIN).split("\n")
    assert 'loader: str = "a"  # @param ["a", "b"] {type: "string"}' in lines
    assert """model: str = None  # @param ["None", "'x'", "'y'", "'z'"] {type: "raw"}""" in lines
    assert 'depth: int = 18  # @param ["18", "50"] {type: "raw"}' in lines
    assert 'blur: bool = True  # @param {type: "boolean"}' in lines
    assert "# @markdown `label`: shown as it is" in lines


def test_a_list_that_takes_typed_text_only_suggests():
    assert read_parameters('name = "a"  # @param ["a", "b"] {allow-input: true}')["name"].choices == []


def test_a_default_that_papermill_would_skip_is_refused():
    with pytest.raises(ValueError, match="default of label"):
        as_form('label = "x == y"')
