"""TensorizedIds."""

import copy
import gc
import json
import pickle
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import loaderbench as lb
from tests.loading.sets import assert_same
from tests.sampling.test_epochs import saved, stream

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
TYPED = {"user": torch.arange(100, 130), "none": torch.arange(0), ("a", "b"): torch.arange(7, dtype=torch.int32)}


def shuffled(ids=TYPED, seed=0):
    return lb.TensorizedIds(ids, 8, shuffle=True, seed=seed)


def on_workers(ids, workers=2, persistent=False, context="fork"):
    return DataLoader(ids, None, num_workers=workers, persistent_workers=persistent, multiprocessing_context=context)


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    "ids",
    [
        torch.arange(0),
        torch.arange(3, dtype=torch.int16),
        torch.arange(16).to(torch.uint32),
        torch.arange(3000)[::3],
        torch.arange(22).view(2, 11).T,
        torch.arange(9.0).bfloat16(),
    ],
)
def test_batches_are_dataloaders(ids, drop_last):
    ours, stock = lb.TensorizedIds(ids, 2, drop_last=drop_last), DataLoader(ids, 2, drop_last=drop_last)
    assert len(ours) == len(stock)
    assert_same(ours, stock)


def test_each_pass_has_a_new_order_which_is_tensorized_loaders():
    ids = torch.arange(1000) * 3
    ours, loader = shuffled(ids, 7), lb.TensorizedLoader(TensorDataset(ids), 8, shuffle=True, seed=7)
    first, second = torch.cat(list(ours)), torch.cat(list(ours))
    assert not torch.equal(first, second) and torch.equal(first.sort().values, ids)
    assert_same([first, second], [torch.cat([batch for (batch,) in loader]) for _ in range(2)])
    ours.set_epoch(1)
    assert torch.equal(torch.cat(list(ours)), second) and ours.epoch == 2


def test_no_seed_follows_manual_seed():
    def order(seed):
        torch.manual_seed(seed)
        return torch.cat(list(shuffled(torch.arange(50), None))).tolist()

    assert order(1) == order(1) != order(2)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("sizes", [[5], [30, 0, 7], [3] * 300, [2500, 1]])
def test_a_dicts_batch_is_the_plain_batch_sorted_into_its_keys(sizes, shuffle):
    everything = torch.arange(sum(sizes))
    typed = {-number: part.int() if number % 2 else part for number, part in enumerate(everything.split(sizes))}
    owner = {one: key for key, part in typed.items() for one in part.tolist()}
    ours, plain = (lb.TensorizedIds(ids, 8, shuffle, seed=0) for ids in (typed, everything))
    assert len(ours) == len(plain)
    for batch, flat in zip(ours, plain, strict=True):
        keys = sorted({owner[one] for one in flat.tolist()}, reverse=True)
        expected = [(key, [one for one in flat.tolist() if owner[one] == key], typed[key].dtype) for key in keys]
        assert [(key, part.tolist(), part.dtype) for key, part in batch.items()] == expected


def test_batches_stay_on_the_ids_device():
    batches = list(shuffled({"a": torch.arange(20, device="meta"), "b": torch.arange(4)}))
    assert {(key, part.device.type) for batch in batches for key, part in batch.items()} == {
        ("a", "meta"),
        ("b", "cpu"),
    }


def test_a_batch_owns_its_memory():
    ids = torch.arange(64)
    for batch in lb.TensorizedIds(ids, 8):
        assert batch.zero_().untyped_storage().nbytes() == 64
    assert ids.tolist() == list(range(64))


@pytest.mark.fork
def test_no_shuffle_keeps_the_order_on_four_workers():
    loader = on_workers(lb.TensorizedIds(torch.arange(4096), 100), 4)
    assert len(loader) == 41
    assert torch.cat(list(loader)).tolist() == list(range(4096))


@pytest.mark.parametrize(
    ("workers", "persistent", "context"),
    [(1, False, "fork"), (3, False, "fork"), (6, True, "fork"), (2, True, "spawn")],
)
@pytest.mark.fork
def test_workers_give_the_same_epochs(workers, persistent, context):
    alone, ids = shuffled(), shuffled()
    loader = on_workers(ids, workers, persistent, context)
    for _ in range(2):
        torch.manual_seed(0)  # so that the workers of both passes have the same seeds
        assert_same(loader, alone)
    assert_same(ids, alone)
    assert_same(islice(loader, 2), islice(alone, 2))
    assert_same(loader, alone)
    assert ids.epoch == alone.epoch == 5
    for one in (ids, alone):
        one.set_epoch(1)
    assert_same(loader, alone)
    other = shuffled(seed=9)
    stream(other, 7)
    ids.load_state_dict(saved(other))
    assert_same([*loader, *loader], stream(shuffled(seed=9), 15)[7:])


@pytest.mark.fork
def test_ids_that_a_worker_builds_are_all_its_own():
    def count(_):
        return sum(map(len, lb.TensorizedIds(torch.arange(50), 8)))

    assert list(DataLoader(range(2), num_workers=2, collate_fn=count, multiprocessing_context="fork")) == [50, 50]


def resumed(seed, taken):
    first, second = shuffled(seed=seed), shuffled(seed=None)
    stream(first, taken)
    second.load_state_dict(saved(first))
    return second


@pytest.mark.parametrize("taken", [0, 2, 5, 7])
def test_resuming_gives_the_uninterrupted_stream(taken):
    assert_same(stream(resumed(0, taken), 12 - taken), stream(shuffled(), 12)[taken:])


@pytest.mark.fork
def test_resuming_at_an_epochs_end_on_workers():
    loader = on_workers(resumed(0, 5))
    assert_same([*loader, *loader], stream(shuffled(), 15)[5:])


@pytest.mark.fork
def test_the_state_of_a_pass_on_workers():
    def rest(state):
        ids = shuffled(many, None)
        ids.load_state_dict(state)
        return list(ids)

    many = torch.arange(80)
    whole, ids = stream(shuffled(many), 20), shuffled(many)
    batches = iter(on_workers(ids))
    list(islice(batches, 2))
    assert_same(rest(ids.state_dict(batches=2)), whole[2:10])
    with pytest.warns(UserWarning, match="repeats it"):
        assert_same(rest(ids.state_dict()), whole[:10])
    list(islice(batches, 8))
    assert_same(rest(ids.state_dict()), whole[10:])


def test_a_state_of_version_1_still_resumes_its_stream():
    stored = json.loads((Path(__file__).parent / "state-version-1.json").read_text())
    ids = lb.TensorizedIds(torch.arange(12), 4, shuffle=True)
    ids.load_state_dict(stored["state"])
    assert [batch.tolist() for batch in ids] == stored["rest"]


@pytest.mark.fork
def test_copies_go_their_own_way_and_no_file_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "gettempdir", lambda: str(tmp_path))
    ids = shuffled()
    list(ids)
    assert not list(tmp_path.iterdir())
    list(on_workers(ids))
    twins = copy.deepcopy(ids), pickle.loads(pickle.dumps(ids))
    third = list(on_workers(ids))
    for twin in twins:
        assert_same(twin, third)
    del ids
    gc.collect()
    assert not list(tmp_path.glob("loaderbench*"))


def test_lists_and_arrays_are_taken():
    for ids in ([4, 5, 6], range(4, 7), np.array([6, 5, 4])[::-1]):
        assert [batch.tolist() for batch in lb.TensorizedIds(ids, 2)] == [[4, 5], [6]]
    assert list(shuffled({})) == list(shuffled([])) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.ones(3, dtype=torch.bool), 2), "ids is a mask"),
        (({"user": 5}, 2), r"ids\['user'\] is a single number"),
        ((["a"], 2), "holds no numbers"),
        (([1], 0), "batch_size is 0"),
        (([1], 2, True, False, 0.5), "seed is 0.5"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lb.TensorizedIds(*arguments)


def test_another_state_is_refused():
    with pytest.raises(ValueError, match="other ids"):
        shuffled(torch.arange(5)).load_state_dict(shuffled(torch.arange(1, 6)).state_dict())
    with pytest.raises(ValueError, match="not a TensorizedIds state"):
        shuffled().load_state_dict({})
