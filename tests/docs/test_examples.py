"""Each page's Python runs from top to bottom, after scene.py and the page's file in setups/; see pages.py."""

import importlib.util
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from loaderbench.cli import _parser
from tests.data.pictures import picture, tree
from tests.docs.pages import PAGES, ROOT, blocks_of

HERE = Path(__file__).parent
WITH_PYTHON = [page for page in PAGES if any(block.language == "python" for block in blocks_of(page))]


def stem(page):
    return page.stem


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    tree(tmp_path / "photos", *(f"{s}/{name}/{n}.jpg" for s in ("train", "val") for name in "abc" for n in range(4)))
    images, labels = np.stack([picture(32, 32, seed) for seed in range(400)]), np.arange(400) % 10
    np.savez("cifar10.npz", x_train=images[:300], y_train=labels[:300], x_test=images[300:], y_test=labels[300:])
    threads = torch.get_num_threads()  # importing FFCV changes it
    with torch.random.fork_rng():
        yield tmp_path
    torch.set_num_threads(threads)
    for script in tmp_path.glob("*.py"):
        sys.modules.pop(script.stem, None)


def available(need):
    return torch.cuda.is_available() if need == "cuda" else importlib.util.find_spec(need) is not None


@pytest.mark.parametrize("page", WITH_PYTHON, ids=stem)
def test_python_runs(page, folder, monkeypatch):
    preludes = [HERE / "scene.py", *HERE.glob(f"setups/{page.stem.lower().replace('-', '_')}.py")]
    names = {"__name__": "__main__", "monkeypatch": monkeypatch}
    for prelude in preludes:
        exec(compile(prelude.read_text(encoding="utf-8"), prelude, "exec"), names)
    for block in blocks_of(page):
        assert block.marker in (None, "needs", "ranks", "file", "not run"), f"{page.name}:{block.line}"
        if block.marker == "file":
            Path(block.argument).parent.mkdir(parents=True, exist_ok=True)
            Path(block.argument).write_text(block.text, encoding="utf-8")
        if block.language != "python":
            continue
        code = compile("\n" * (block.line - 1) + block.text, page, "exec")  # so that a traceback shows the page
        if block.marker == "file":
            importlib.invalidate_caches()
            importlib.import_module(block.argument.removesuffix(".py").replace("/", "."))
        elif block.marker == "ranks":
            parts = [*(prelude.read_text(encoding="utf-8") for prelude in preludes), block.text]
            Path("example.py").write_text("\n".join(parts), encoding="utf-8")
            torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
            subprocess.run([*torchrun, f"--nproc-per-node={block.argument}", "example.py"], check=True, timeout=280)
        elif block.marker is None or (block.marker == "needs" and available(block.argument)):
            exec(code, names)


def test_commands_parse():
    commands = [
        (page, found[1])
        for page in PAGES
        for block in blocks_of(page)
        if block.language in ("", "sh")
        for found in re.finditer(r"^(?:\w+=\S+ )*loaderbench (.+)", block.text.replace("\\\n", ""), re.MULTILINE)
        if not re.search(r"\[(-|[A-Z])", found[1])  # a synopsis
    ]
    assert len(commands) > 10
    for page, command in commands:
        try:
            _parser().parse_args(shlex.split(command, comments=True))
        except SystemExit as stop:
            assert not stop.code, f"{page.name}: loaderbench {command}"


@pytest.mark.parametrize("page", PAGES, ids=stem)
def test_links_lead_somewhere(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.+)", path.read_text(encoding="utf-8"), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = (page.parent / name).resolve() if name else page
        assert target.exists() and target.is_relative_to(ROOT.resolve()), link
        assert not anchor or anchor in anchors(target), link
