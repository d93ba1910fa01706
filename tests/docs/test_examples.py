"""A page's Python runs from top to bottom, after scene.py and the page's file in setups/; see pages.py."""

import importlib.util
import inspect
import os
import pkgutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.data.pictures import picture, tree
from tests.docs.pages import PAGES, ROOT, api_names, blocks_in, blocks_of

HERE = Path(__file__).parent
WITH_PYTHON = [page for page in PAGES if any(block.language == "python" for block in blocks_of(page))]


@pytest.fixture
def names(tmp_path, monkeypatch):
    """The examples' global names, in a folder that has their data."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("LOADERBENCH_CACHE", str(tmp_path / "cache"))
    tree(tmp_path / "photos", *(f"{s}/{name}/{n}.jpg" for s in ("train", "val") for name in "abc" for n in range(4)))
    images = np.stack([picture(32, 32, seed) for seed in range(400)])
    labels = np.arange(400) % 10
    np.savez("cifar10.npz", x_train=images[:300], y_train=labels[:300], x_test=images[300:], y_test=labels[300:])
    with torch.random.fork_rng(), ExitStack() as cleanup:
        cleanup.callback(torch.set_num_threads, torch.get_num_threads())  # importing FFCV changes it
        yield {"__name__": "__main__", "cleanup": cleanup}
    for script in tmp_path.glob("*.py"):
        sys.modules.pop(script.stem, None)


def available(need):
    return torch.cuda.is_available() if need == "cuda" else importlib.util.find_spec(need) is not None


def run_files(names, *files):
    for file in files:
        exec(compile(file.read_text(encoding="utf-8"), file, "exec"), names)


def run_blocks(names, blocks, source):
    for block in blocks:
        assert block.marker in (None, "needs", "file", "not run"), f"{source}:{block.line}"
        if block.marker == "file":
            Path(block.argument).write_text(block.text, encoding="utf-8")
        if block.language != "python":
            continue
        code = compile("\n" * (block.line - 1) + block.text, source, "exec")  # so that a traceback shows the page
        if block.marker == "file":
            importlib.invalidate_caches()
            importlib.import_module(block.argument.removesuffix(".py"))
        elif block.marker is None or (block.marker == "needs" and available(block.argument)):
            exec(code, names)


@pytest.mark.parametrize(
    "page", [page for page in WITH_PYTHON if page.stem != "contributing"], ids=lambda page: page.stem
)
def test_a_page_runs(page, names):
    if page.stem != "index":  # a newcomer pastes the quickstart into an empty file
        run_files(names, HERE / "scene.py")
    run_files(names, *HERE.glob(f"setups/{page.stem.lower().replace('-', '_')}.py"))
    run_blocks(names, blocks_of(page), page)


def examples_of(path):
    documented = pkgutil.resolve_name(path)
    members = inspect.getmembers(documented, inspect.isfunction) if inspect.isclass(documented) else []
    methods = [one for name, one in members if one.__module__.startswith("loaderbench") and not name.startswith("_")]
    return [block for one in (documented, *methods) for block in blocks_in(one.__doc__ or "")]


@pytest.mark.parametrize("path", api_names())
def test_a_docstring_runs(path, names):
    blocks = examples_of(path)
    assert blocks or path.count(".") > 1, "every lb. name has an example"
    run_files(names, HERE / "scene.py")
    if path.count(".") > 1:  # as in doctest, an example below `lb` sees the names of its module
        names |= vars(importlib.import_module(path.rpartition(".")[0]))
    if any("open_graph" in block.text for block in blocks):
        run_files(names, HERE / "setups/graphs.py")
    if path.endswith(".Trainer"):
        run_files(names, HERE / "setups/graphs.py", HERE / "setups/graph_trainer.py")
    if path.endswith("TensorizedTrainer"):
        run_files(names, HERE / "setups/loader.py")
    run_blocks(names, blocks, path)


def test_the_steps_for_a_new_transform_work(names):
    """In a process of its own, since a transform stays fused."""
    for block in blocks_of(ROOT / "docs/contributing.md"):
        if block.marker == "file":
            Path(block.argument).write_text(block.text, encoding="utf-8")
    script = "import sys, invert, pytest; sys.exit(pytest.main(['test_invert.py']))"
    paths = os.pathsep.join([str(ROOT), *filter(None, [os.getenv("PYTHONPATH")])])
    subprocess.run([sys.executable, "-c", script], check=True, env={**os.environ, "PYTHONPATH": paths})
