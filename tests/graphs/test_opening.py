import os
import pickle
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from scipy.sparse import csr_matrix

import loaderbench as lb
from tests.graphs.planetoid_files import write_planetoid

pyg = pytest.importorskip("torch_geometric")


def assert_is(graph, truth):
    np.testing.assert_array_equal(graph.x, truth.x)
    np.testing.assert_array_equal(graph.y, truth.y)
    assert sorted(map(tuple, graph.edge_index.T.tolist())) == sorted(truth.edges)
    splits = [graph[f"{split}_mask"].nonzero().flatten().tolist() for split in ("train", "val", "test")]
    assert splits == [list(range(truth.train)), list(range(truth.train, truth.train + 500)), truth.test]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_files_that_any_python_saved_are_read(tmp_path, protocol):
    truth = write_planetoid(tmp_path, "mine", gaps=5, protocol=protocol)
    assert_is(lb.open_graph(tmp_path), truth)


@pytest.mark.parametrize(
    ("name", "nodes", "edges", "unlabelled"), [("cora", 2708, 5278, 0), ("citeseer", 3327, 4552, 15)]
)
def test_the_real_graphs_are_pygs(test_data, name, nodes, edges, unlabelled):
    graph = lb.open_graph(test_data / "planetoid", name)
    assert (graph.num_nodes, graph.num_edges, int((graph.y < 0).sum())) == (nodes, 2 * edges, unlabelled)
    graph.y.clamp_(min=0)  # PyG puts the nodes without a label in the first class
    for key, value in pyg.io.read_planetoid_data(str(test_data / "planetoid"), name):
        assert value.dtype == graph[key].dtype and torch.equal(value, graph[key]), key


@pytest.mark.parametrize("place", ["", "Cora/raw", "Planetoid/Cora/raw", "planetoid-master/data"])
def test_usual_layouts_are_found_and_left_as_they_were(tmp_path, place):
    truth = write_planetoid(tmp_path / place)
    write_planetoid(tmp_path / "__MACOSX", seed=1)
    (tmp_path / place / "._ind.cora.graph").write_bytes(b"litter")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert_is(lb.open_graph(str(tmp_path)), truth)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_that_windows_saved_reads_the_same(tmp_path, encoding):
    truth = write_planetoid(tmp_path)
    index = tmp_path / "ind.cora.test.index"
    (tmp_path / "ind.Cora.test.index.txt").write_text(index.read_text() + "\n", encoding, newline="\r\n")
    index.unlink()
    assert_is(lb.open_graph(tmp_path), truth)


def test_several_graphs_need_a_name(tmp_path):
    write_planetoid(tmp_path)
    truth = write_planetoid(tmp_path, "citeseer", seed=1)
    for name in (None, "pubmed"):
        with pytest.raises(ValueError, match="has citeseer, cora"):
            lb.open_graph(tmp_path, name)
    assert_is(lb.open_graph(tmp_path, "CiteSeer"), truth)
    assert_is(lb.open_graph(tmp_path / "ind.citeseer.x"), truth)


def test_two_copies_must_agree(tmp_path):
    truth = write_planetoid(tmp_path / "a")
    write_planetoid(tmp_path / "b")
    assert_is(lb.open_graph(tmp_path), truth)
    write_planetoid(tmp_path / "b", seed=1)
    with pytest.raises(ValueError, match="both have cora, and differ"):
        lb.open_graph(tmp_path)


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="cora, citeseer, pubmed"):
        lb.open_graph("corra")
    (tmp_path / "cora.content").touch()
    with pytest.raises(FileNotFoundError, match="lack the public split"):
        lb.open_graph(tmp_path)
    write_planetoid(tmp_path)
    (tmp_path / "ind.cora.ty").unlink()
    with pytest.raises(FileNotFoundError, match=r"lacks ind\.cora\.ty"):
        lb.open_graph(tmp_path)


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_planetoid(tmp_path)
    (tmp_path / "ind.cora.graph").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(ValueError, match=r"ind\.cora\.graph.*asks to run \w+\.mkdir"):
        lb.open_graph(tmp_path)
    assert not (tmp_path / "ran").exists()


def column_out_of_range():
    matrix = csr_matrix(np.ones((60, 24), np.float32))
    matrix.indices[0] = 10**6
    return matrix


@pytest.mark.parametrize(
    ("part", "content"),
    [
        ("allx", b"<!DOCTYPE html>"),
        ("allx", b"version https://git-lfs.github.com/spec/v1"),
        ("ty", b""),
        ("ty", pickle.dumps(np.ones((60, 3)))[:-40]),
        ("ty", pickle.dumps(np.array([[1, None]]))),
        ("ty", pickle.dumps(np.ones((59, 3)))),
        ("tx", pickle.dumps(np.full((60, 24), np.nan))),
        ("tx", pickle.dumps(column_out_of_range())),
        ("tx", pickle.dumps(csr_matrix((60, 10**9)))),
        ("graph", pickle.dumps({0: [7]})),
        ("graph", pickle.dumps({0: []})),
        ("graph", pickle.dumps(dict.fromkeys(range(610), [0] * 610))),
        ("test.index", b"600\nabc\n"),
        ("test.index", b"600\n" * 60),
        ("test.index", b""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(tmp_path, part, content):
    write_planetoid(tmp_path)
    (tmp_path / f"ind.cora.{part}").write_bytes(content)
    with pytest.raises(ValueError, match=rf"ind\.cora\.{part}.*Download"):
        lb.open_graph(tmp_path)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    folder = tmp_path / "served"
    monkeypatch.setenv("LOADERBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(pyg.datasets.Planetoid, "url", f"http://127.0.0.1:{server.server_port}")
        yield folder
        server.shutdown()


@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed"])
def test_a_name_downloads_once(mirror, name):
    truth = write_planetoid(mirror, name)
    assert_is(lb.open_graph(name), truth)
    shutil.rmtree(mirror)
    assert_is(lb.open_graph(name.title()), truth)


def test_a_bad_download_leaves_nothing_and_can_be_tried_again(mirror, tmp_path):
    for spoil in (lambda path: path.unlink(), lambda path: path.write_text("<html>Please sign in</html>")):
        write_planetoid(mirror)
        spoil(mirror / "ind.cora.graph")
        with pytest.raises(OSError, match=r"cora could not be downloaded.*folder"):
            lb.open_graph("cora")
        assert not any(entry.is_dir() for entry in (tmp_path / "cache/datasets").iterdir())
    truth = write_planetoid(mirror)
    assert_is(lb.open_graph("cora"), truth)
