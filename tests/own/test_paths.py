import sys

import pytest

from loaderbench.own.paths import ImportPathError, load


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def test_a_file_in_a_package_is_a_module_of_it_or_a_script(tmp_path):
    package = tmp_path / "my_package"
    package.mkdir()
    for name, text in {
        "__init__": "",
        "sizes": "size = int",
        "a": "from .sizes import size",
        "b": "from sizes import size",
    }.items():
        (package / f"{name}.py").write_text(text)
    assert load("my_package/a.py:size") is int
    assert load("my_package/b.py:size", as_script=True) is int


def test_a_file_may_have_a_dot_in_its_name(tmp_path):
    (tmp_path / "train.v2.py").write_text("def make(): return 2")
    assert load("train.v2.py:make")() == 2


def test_a_failed_import_is_raised_as_it_is_and_leaves_no_module(tmp_path):
    (tmp_path / "my_job.py").write_text("1 / 0")
    with pytest.raises(ZeroDivisionError):
        load("my_job.py:make")
    (tmp_path / "my_job.py").write_text("def other(): pass")
    with pytest.raises(ImportPathError, match="It has: other"):
        load("my_job.py:make")
