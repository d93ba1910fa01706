"""Downloads from a server on this machine that breaks off on request."""

import hashlib
import io
import pickle
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import nbformat
import numpy as np
import pytest
from torchvision.datasets import CIFAR10

import loaderbench as lb
from loaderbench.cli import main
from loaderbench.data.download import download
from tests.suites.toy import write_toy_suite

CONTENT = np.random.default_rng(0).bytes(1000)


def md5(content):
    return hashlib.md5(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.asked.append(start)
        most = server.limits.pop(0) if server.limits else None
        if most == 0 or start >= len(server.content):
            return self.send_error(503 if most == 0 else 416)
        start *= server.ranges
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(server.content) - start)
        self.end_headers()
        self.wfile.write(server.content[start:][:most])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """`limits` holds the bytes after which each reply breaks off. At 0, the request is refused."""
    monkeypatch.setenv("LOADERBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(content=CONTENT, asked=[], limits=[], ranges=True)
        server.url = f"http://127.0.0.1:{server.server_port}/archive"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("kept", "limits", "ranges", "asked"),
    [
        (b"", [300, 300, 300], True, [0, 300, 600, 900]),
        (CONTENT[:400], [], True, [400]),
        (CONTENT[:400], [], False, [400]),
        (CONTENT, [], True, [1000]),
        (b"a proxy's page", [], True, [14, 0]),
        (CONTENT + b"more", [], True, [1004, 0]),
    ],
    ids=["broken off", "resumed", "no ranges", "whole", "wrong start", "too long"],
)
def test_only_what_is_lacking_is_fetched(server, tmp_path, kept, limits, ranges, asked):
    vars(server).update(limits=limits, ranges=ranges)
    (tmp_path / "part").write_bytes(kept)
    download([server.url], md5(CONTENT), tmp_path / "part")
    assert (tmp_path / "part").read_bytes() == CONTENT and server.asked == asked


@pytest.fixture
def cifar(server, monkeypatch):
    batch = pickle.dumps({"data": np.full((4, 3072), 7, np.uint8), "labels": [0, 1, 0, 1], "label_names": ["a", "b"]})
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo(f"{CIFAR10.base_folder}/batch")
        member.size = len(batch)
        archive.addfile(member, io.BytesIO(batch))
    server.content = packed.getvalue()
    facts = {"url": server.url, "tgz_md5": md5(server.content)}
    facts |= {"meta": {"filename": "batch", "key": "label_names", "md5": md5(batch)}}
    for name, value in (facts | dict.fromkeys(("train_list", "test_list"), (("batch", md5(batch)),))).items():
        monkeypatch.setattr(CIFAR10, name, value)
    return server


def test_a_suite_downloads_once_before_its_runs_and_goes_on_after_a_failure(cifar, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_toy_suite(tmp_path, "loaders: [a]\nparameters: {data: cifar10}")
    notebook = nbformat.read("toy.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell("def unused(): lb.open_dataset(data)"))
    nbformat.write(notebook, "toy.ipynb")
    cifar.limits = [100, 0]
    assert main(["run", "toy.yaml"]) == 2
    assert "cifar10 could not be downloaded" in capsys.readouterr().err and not Path("started.txt").exists()
    assert main(["run", "toy.yaml"]) == 0
    assert np.asarray(lb.open_dataset("cifar10")[3][0]).mean() == 7
    assert cifar.asked == [0, 100, 100] and not list(tmp_path.rglob("*.part"))
