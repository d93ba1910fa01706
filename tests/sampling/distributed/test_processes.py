"""Real gloo processes, each with a seed of its own. scenes.py says what they do."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import loaderbench as lb
from loaderbench.system.machine import cores
from tests.loading.sets import assert_same, labels, pictures
from tests.sampling.distributed.test_split import steps

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the ranks are forked, and read Linux's memory maps")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-m", "tests.sampling.distributed.scenes", folder]
    subprocess.run(command, check=True, timeout=280, env=environment, cwd=Path(__file__).parents[3])
    return folder


@pytest.fixture(scope="module")
def seen(out):
    saved = {ranks: [torch.load(out / f"{ranks}-{rank}.pt") for rank in range(ranks)] for ranks in (1, 2, 4)}
    return lambda scene, ranks: [one[scene] for one in saved[ranks]]


@pytest.mark.parametrize("ranks", [2, 4])
def test_samples_and_augmentations_do_not_depend_on_the_ranks(seen, ranks):
    for alone, *parts in zip(*seen("streams", 1), *seen("streams", ranks), strict=True):
        assert_same(steps(parts), alone)
        assert set(labels(parts[0][:5])) != set(labels(parts[0][5:]))


def test_a_checkpoint_goes_from_one_rank_to_two_to_four(seen):
    stream = [batch for ranks in (1, 2, 4) for batch in steps(seen("resumed", ranks))]
    assert_same(stream, lb.TensorizedLoader(pictures(48), 8, shuffle=True, seed=5))


def test_two_ranks_train_the_model_that_one_does(seen):
    ((alone, start),) = seen("training", 1)
    assert (alone["0.weight"] - start).abs().max() > 0.01
    for weights, _ in seen("training", 2):
        torch.testing.assert_close(weights, alone)


def test_class_weights_give_the_asked_frequencies_on_the_fast_path(seen):
    (first, fused), (second, _) = seen("weighted", 2)
    assert fused and first != second and len(first) == len(second) == 5000
    for drawn in (first, second):
        assert sum(label >= 36 for label in drawn) / 5000 == pytest.approx(0.7, abs=0.025)


def test_evaluation_counts_each_sample_once_even_if_a_rank_has_none(seen):
    assert seen("accuracy", 2) == [([0.2, 0.2], 2)] * 2
    assert seen("accuracy", 4) == [([1 / 3, 1 / 3], batches) for batches in (1, 1, 1, 0)]


def test_nine_samples_give_two_ranks_two_steps_each(seen):
    assert [len(batches) for batches in seen("nine_samples", 2)] == [2, 2]
    assert sorted(labels(steps(seen("nine_samples", 2)))) == list(range(9))


def test_ten_ids_on_four_ranks_are_each_seen_once(seen):
    plain, typed, _ = ([batch for batches in kind for batch in batches] for kind in zip(*seen("ids", 4), strict=True))
    assert sorted(torch.cat(plain).tolist()) == list(range(10))
    assert {(batch.dtype, batch.device.type) for batch in plain} == {(torch.int32, "cpu")}
    for key, dtype, expected in [("user", torch.int32, range(7)), ("item", torch.int64, range(7, 10))]:
        pieces = [batch[key] for batch in typed if key in batch]
        assert sorted(torch.cat(pieces).tolist()) == list(expected)
        assert {piece.dtype for piece in pieces} == {dtype}


def test_shuffled_ids_follow_rank_0s_seed_alone_and_on_workers(seen):
    torch.manual_seed(0)
    alone = lb.TensorizedIds(torch.arange(40), 8, shuffle=True)
    for epoch in zip(*(epochs for *_, epochs in seen("ids", 4)), strict=True):
        assert_same(map(torch.cat, zip(*epoch, strict=True)), alone)


def test_ignites_samplers_are_not_sharded_again(seen):
    (first, ids), (second, other_ids) = seen("ignites_samplers", 2)
    for (ours, stock), (others, _) in zip(first, second, strict=True):
        assert ours == stock and sorted(ours + others) == list(range(24))
    assert sorted(ids + other_ids) == list(range(24))


def test_ranks_that_disagree_are_told(seen):
    for said in seen("disagreements", 2):
        assert "ValueError: The ranks differ in the dataset's length: 40 on rank 0, 41 on rank 1" in said["length"]
        assert "ValueError: The ranks differ in the dataset's length: 10 on rank 0, 11 on rank 1" in said["ids"]
        assert "ValueError: The ranks differ in batch_size" in said["batch_size"]
        assert "ValueError: The ranks differ in the samples that Subset or random_split chose" in said["split"]
        assert "hold different samples" in said["content"] and "Error" not in said["content"]
    assert any(
        "ValueError: The sampler gives the ranks different" in said["order"] for said in seen("disagreements", 2)
    )
    assert any("Call set_epoch" in said["alone"] for said in seen("disagreements", 2))


def test_ranks_in_different_epochs_are_stopped_after_one_step(seen):
    (faults, sound, evaluation), (other_faults, other_sound, _) = seen("out_of_turn", 2)
    for name in faults:
        assert "ValueError: Rank" in (said := faults[name] + other_faults[name]) and "another epoch" in said, name
    assert sound == other_sound == dict.fromkeys(sound, "")
    assert "Only rank 0 has read this loader" in evaluation


def test_a_script_whose_every_step_is_a_peek_gets_new_batches(seen):
    for alone, *parts in zip(*seen("peeks_as_steps", 1), *seen("peeks_as_steps", 2), strict=True):
        assert len({tuple(batch[0].tolist()) for batch in alone}) == 20
        assert_same(steps(parts), alone)


def test_one_ranks_peek_through_workers_costs_no_ids(seen):
    epochs = [first + second for first, second in zip(*seen("peek_through_workers", 2), strict=True)]
    assert [sorted(epoch) for epoch in epochs] == [list(range(1000))] * 4
    assert epochs[0] != epochs[1]


def test_ranks_may_build_in_turn_and_grow_their_data_sets(seen):
    (first, grown), (second, also_grown) = seen("one_after_the_other", 2)
    assert sorted(first + second) == list(range(16))
    assert sorted(grown + also_grown) == list(range(24))


def test_a_loader_may_be_built_before_the_process_group(seen):
    for first, second in zip(*seen("built_before_the_group", 2), strict=True):
        assert len(first) == 8 and sorted(first + second) == list(range(16))


def test_waiting_for_a_rank_ends_with_its_number(seen):
    assert "TimeoutError: Rank 0 waited 0.1 seconds for rank 1" in seen("absent_rank", 2)[0]


def test_four_ranks_hold_one_copy_that_one_of_them_unpacked(seen, out):
    size, ranks = 4096 * 64 * 64 * 3, seen("memory", 4)
    assert seen("memory", 1)[0]["private"] > 0.9 * size
    assert all(rank["sum"] == size and rank["private"] < 0.25 * size for rank in ranks)
    assert sum(rank["mapped"] for rank in ranks) == pytest.approx(size, rel=0.02)
    assert len(list(out.glob("unpacked-4-*"))) == 1


def test_ranks_divide_the_cores(seen):
    for ranks in (1, 4):
        assert seen("memory", ranks)[0]["threads"] == f"up to {min(max(cores() // ranks, 1), 4)} threads"
