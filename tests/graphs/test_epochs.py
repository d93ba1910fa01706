import copy
import io
import json
import pickle
from itertools import islice
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import loaderbench as lb
from tests.graphs.made_up import random_graph, stream

GRAPH, IDS = random_graph(), torch.arange(10, 50)


def with_ids(ids):
    return lb.NeighborLoader(GRAPH, [2, 2], ids=ids)


def drop_edges(batch):
    batch.edge_index = batch.edge_index[:, torch.rand(batch.num_edges) < 0.5]
    return batch


LOADERS = {
    "neighbours": lambda: lb.NeighborLoader(GRAPH, [2, 2], IDS, batch_size=8, shuffle=True, num_workers=2),
    "tensorized ids": lambda: with_ids(lb.TensorizedIds(IDS, 8, shuffle=True)),
    "stock ids": lambda: with_ids(DataLoader(IDS, 8, shuffle=True)),
    "a generator": lambda: with_ids(DataLoader(IDS, 8, shuffle=True, generator=torch.Generator().manual_seed(0))),
    "workers": lambda: with_ids(DataLoader(IDS, 8, shuffle=True, num_workers=1, persistent_workers=True)),
    "clusters": lambda: pytest.importorskip("pymetis") and lb.ClusterLoader(GRAPH, 10, 2, shuffle=True),
    "whole": lambda: lb.FullGraphLoader(GRAPH, transform=drop_edges),
}


def through_a_file(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("taken", [0, 2, 5])
@pytest.mark.parametrize("kind", LOADERS)
def test_a_resumed_loader_goes_on_as_the_first_does(kind, taken, monkeypatch):
    monkeypatch.setattr("loaderbench.loading.workers.prefetch_policy._SLOW_SECONDS", 0)
    torch.manual_seed(0)
    loader = LOADERS[kind]()
    first = stream(loader)
    batches = iter(loader)
    seen = stream(islice(batches, min(taken, len(loader))))
    state = through_a_file(loader.state_dict())
    rest = stream(batches)
    expected = [rest, stream(loader)] if rest else [stream(loader), stream(loader)]
    assert first != seen + rest

    torch.manual_seed(1)
    resumed = LOADERS[kind]()
    resumed.load_state_dict(state)
    assert resumed.epoch == (1 if rest else 2)
    assert [stream(resumed), stream(resumed)] == expected


def test_a_state_of_version_1_gives_the_same_stream():
    stored = json.loads(Path(__file__).with_name("state-version-1.json").read_text())
    graph = copy.copy(GRAPH)
    graph.edge_index = torch.stack([torch.arange(400) * 7 % 60, torch.arange(400) * 11 % 53])
    loader = lb.NeighborLoader(graph, [2, 1], IDS, batch_size=8, shuffle=True)
    loader.load_state_dict(stored["state"])
    assert [batch.e_id.tolist() for batch in loader] == stored["rest"]


def test_another_graph_or_order_is_refused_only_inside_an_epoch():
    def build(graph=GRAPH, fanout=2, shuffle=True):
        return lb.NeighborLoader(graph, [fanout], IDS, batch_size=8, shuffle=shuffle, seed=0)

    loader = build()
    batches = iter(loader)
    next(batches)
    inside = loader.state_dict()
    for other in (build(random_graph(70)), build(fanout=3), build(shuffle=False)):
        other.load_state_dict(inside)
        with pytest.raises(ValueError, match=r"another graph|does not repeat"):
            stream(other)
    stream(islice(batches, 4))
    other = build(random_graph(70))
    other.load_state_dict(loader.state_dict())
    assert len(stream(other)) == 5
    with pytest.raises(ValueError, match="not a graph loader state"):
        other.load_state_dict(lb.TensorizedIds(IDS).state_dict())


def test_a_copy_goes_on_alike_and_global_generators_are_left_alone():
    loader = lb.NeighborLoader(GRAPH, [2], ids=DataLoader(IDS, 8, shuffle=True), seed=0, transform=drop_edges)
    before = torch.get_rng_state()
    stream(loader)
    assert torch.equal(torch.get_rng_state(), before)
    assert stream(pickle.loads(pickle.dumps(loader))) == stream(loader)


@pytest.mark.parametrize("edit", ["in inference mode", "through NumPy"])
def test_edges_that_are_edited_in_place_show_in_the_next_epoch(edit):
    with torch.inference_mode(edit == "in inference mode"):
        graph = random_graph()
        loader = lb.NeighborLoader(graph, [-1], batch_size=60)
        stream(loader)
        edges = graph.edge_index if edit == "in inference mode" else graph.edge_index.numpy()
        edges[0] = (edges[0] + 1) % 60
        (batch,) = loader
        assert torch.equal(batch.n_id[batch.edge_index], graph.edge_index[:, batch.e_id])


def on_a_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.manual_seed(rank)

    def build():
        return lb.NeighborLoader(GRAPH, [2], IDS, batch_size=4, shuffle=True, distributed=True)

    def seeds(loader):
        return [node for batch in loader for node in batch.n_id[: batch.batch_size].tolist()]

    train, resumed = build(), build()
    test = lb.NeighborLoader(GRAPH, [-1], IDS[:7], batch_size=3, distributed=True)
    if rank == 0:
        next(iter(train))
    found = {"train": seeds(train), "test": seeds(test)}
    found["clusters"] = seeds(lb.ClusterLoader(GRAPH, 8, 2, shuffle=True, distributed=True))
    batches = iter(train)
    stream(islice(batches, 2))
    dist.broadcast_object_list(states := [train.state_dict()])
    resumed.load_state_dict(states[0])
    found["resumes"] = stream(resumed) == stream(batches) != []
    (folder / f"{rank}.json").write_text(json.dumps(found))
    dist.destroy_process_group()


@pytest.mark.fork
def test_two_ranks_share_an_epoch_and_resume_from_the_first_ranks_state(tmp_path):
    pytest.importorskip("pymetis")
    torch.multiprocessing.start_processes(on_a_rank, (tmp_path,), 2, start_method="fork")
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    for part, expected in {"train": IDS.tolist(), "test": IDS[:7].tolist(), "clusters": list(range(60))}.items():
        assert sorted(first[part] + second[part]) == expected, part
    assert first["resumes"] and second["resumes"]
