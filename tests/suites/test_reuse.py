"""A record of the user's own code is reused only while all that its run read is unchanged."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest

from loaderbench.cli import main
from loaderbench.results.folder import load_results
from loaderbench.suites.dependencies import Trace
from loaderbench.suites.plan import make_plan
from loaderbench.system.processor import processor
from tests.suites.toy import write_toy_suite

PROGRAM = """
import glob, multiprocessing, os, sqlite3, subprocess, sys
import pkg.model
sys.path.append("../elsewhere")
import far
sys.path.append("site-packages")
import library
open("settings.json").read()
open("table.bin", "r+b").read()
try:
    open("optional.json")
except FileNotFoundError:
    pass
glob.glob("photos/*.jpg")
sqlite3.connect("labels.db").execute("select * from labels")
os.getenv("RATE")
subprocess.run([sys.executable, "script.py"], check=True, env=os.environ.copy())
worker = multiprocessing.get_context("fork").Process(target=lambda: open("in worker\\udcff.txt").read())
worker.start()
worker.join()
open("log.txt", "a").write("again")
open("log.txt").read()
"""
READ = [
    "pkg/model.py",
    "site-packages/library.py",
    "../elsewhere/far.py",
    "settings.json",
    "table.bin",
    "script.py",
    "in worker\udcff.txt",
]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    for name in (*READ, "photos/a.jpg", "pkg/unused.py"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("WIDTH = 1")
    with closing(sqlite3.connect("labels.db")) as database:
        database.execute("create table labels (name)")


def traced(program, tmp_path):
    (tmp_path / "scratch").mkdir(exist_ok=True)
    trace = Trace(tmp_path / "scratch" / "log", tmp_path / "out")
    subprocess.run([sys.executable, "-c", program], env=os.environ | trace.environment(), check=True)
    return trace


@pytest.mark.parametrize("name", [*READ, "optional.json", "photos/a.jpg", "photos/new.jpg", "labels.db"])
def test_whatever_any_process_of_the_run_read_counts(name, tmp_path):
    dependencies = traced(PROGRAM, tmp_path).dependencies()
    dependencies = dependencies.model_validate_json(dependencies.model_dump_json())
    assert dependencies.unchanged()
    Path(name).write_text("WIDTH = 22")
    assert not dependencies.unchanged()


def test_only_what_was_read_counts(tmp_path, monkeypatch):
    monkeypatch.setenv("TERMINAL", "1")
    dependencies = traced(PROGRAM, tmp_path).dependencies()
    for name in ("log.txt", "notes.txt", "pkg/unused.py"):
        Path(name).write_text("other")
    Path("settings.json").touch()
    monkeypatch.setenv("TERMINAL", "2")
    assert dependencies.unchanged()
    monkeypatch.setenv("RATE", "0.1")
    assert not dependencies.unchanged()


def test_writing_a_file_atomically_does_not_depend_on_its_folder(tmp_path):
    program = "from loaderbench.system.atomic_files import atomic_path\nwith atomic_path('pkg/a') as new: new.touch()"
    dependencies = traced(program, tmp_path).dependencies()
    Path("pkg/notes.txt").touch()
    assert dependencies.unchanged()


def test_an_edit_during_the_run_counts(tmp_path):
    trace = traced("import pkg.model", tmp_path)
    time.sleep(0.02)  # files are stamped by a coarse clock
    Path("pkg/model.py").write_text("WIDTH = 2")
    assert not trace.dependencies().unchanged()


def test_the_environments_own_sitecustomize_still_runs(tmp_path, monkeypatch):
    Path("pkg/sitecustomize.py").write_text("MINE = True")
    monkeypatch.setenv("PYTHONPATH", str(Path("pkg").absolute()))
    assert traced("import sitecustomize; assert sitecustomize.MINE", tmp_path).dependencies().unchanged()


def test_the_key_follows_packages_settings_and_files_that_parameters_name(tmp_path, monkeypatch):
    suite = write_toy_suite(Path.cwd(), "loaders: [a]\nparameters: {label: table.bin}")
    installed = tmp_path / "site" / "timm-1.0.dist-info"
    installed.mkdir(parents=True)
    monkeypatch.syspath_prepend(installed.parent)
    keys = {make_plan(suite).runs[0].entry.key}
    for change in (
        lambda: (installed / "RECORD").write_text("timm/__init__.py,sha256=another,1"),
        lambda: monkeypatch.setenv("OMP_NUM_THREADS", "77"),
        lambda: Path("table.bin").write_text("other"),
        lambda: monkeypatch.setattr("loaderbench.results.facts.processor", lambda: replace(processor(), model="next")),
        lambda: monkeypatch.setattr("loaderbench.results.facts.cpu_quota", lambda: 1.234),
    ):
        change()
        keys.add(make_plan(suite).runs[0].entry.key)
    assert len(keys) == 6


def test_an_edit_to_a_package_that_a_notebook_imports_gives_a_new_run():
    write_toy_suite(Path(), "loaders: [a]")
    notebook = nbformat.read("toy.ipynb", 4)
    notebook.cells.insert(1, nbformat.v4.new_code_cell("from pkg.model import WIDTH as batch_size"))
    nbformat.write(notebook, "toy.ipynb")
    found = []
    for width in (1, 1, 22, 1):
        Path("pkg/model.py").write_text(f"WIDTH = {width}")
        assert main(["run", "toy.yaml"]) == 0
        (record,) = load_results(Path("runs/toy")).records.values()
        found.append((record.cases[0].images, len(Path("started.txt").read_text().splitlines())))
    assert found == [(1, 1), (1, 1), (22, 2), (1, 2)]
