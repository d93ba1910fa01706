"""One run of compare_loaders on two ranks, in which rank 1 is slow and at last raises."""

import json
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest

from loaderbench.results.record import Record
from loaderbench.suites.kernel import execute
from tests.parallel.notebooks import assert_ended, edited
from tests.parallel.on_each_rank import LOADERS

DELAY, STEPS = 0.1, 5 * 4
SLOW = f"""
import time
if idist.get_rank() == 1:
    network.register_forward_pre_hook(lambda module, _: time.sleep({DELAY} * module.training))
"""
OBSERVE = f"""
import pathlib, sys
sys.path.append({str(Path(__file__).parents[2])!r})
from tests.parallel.on_each_rank import observe
observe(pathlib.Path(record_path).with_name("seen.json"), network)
assert idist.get_rank() == 0, "planted"
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two ranks")
    labels = np.arange(97) % 3
    noise = np.random.default_rng(0).integers(0, 100, (97, 16, 16, 3))
    images = (noise + 150 * (np.arange(3) == labels[:, None])[:, None, None]).astype(np.uint8)  # red, green or blue
    labels[-1] += 1  # the one validation image that a good model gets wrong
    np.savez(folder / "own.npz", x_train=images[:66], y_train=labels[:66], x_test=images[66:], y_test=labels[66:])
    parameters = {"data": str(folder / "own.npz"), "record_path": str(folder / "record.json"), "device": "cpu"}
    parameters |= {"model": "lenet-bn", "optimizer": "adamw", "learning_rate": 0.01, "batch_size": 16, "ranks": 2}
    parameters |= {"paired_seconds": 0.1, "alone_epochs": 0, "workers": 0, "checkpoint_dir": str(folder)}
    notebook = edited("compare_loaders", folder / "edited.ipynb", SLOW, OBSERVE)
    error = execute(notebook, folder / "executed.ipynb", parameters, 280, print)
    assert (folder / "seen.json").exists(), error
    return SimpleNamespace(
        error=error,
        record=Record.model_validate_json((folder / "record.json").read_text()),
        ranks=json.loads((folder / "seen.json").read_text()),
        outputs=[
            output for cell in nbformat.read(folder / "executed.ipynb", 4).cells for output in cell.get("outputs", ())
        ],
    )


def test_the_ranks_train_one_model_and_count_each_validation_image_once(run):
    training = run.record.training
    assert (run.record.ranks, training.images, len(training.timed_epochs)) == (2, 64, 5)
    assert training.epochs[-1].val_accuracy == pytest.approx(30 / 31, abs=1e-4)
    assert run.ranks[0]["weights"] == run.ranks[1]["weights"]
    assert run.record.slot.experiment.endswith("-2-ranks") and len(training.replay_ratios) >= 2


def test_the_straggler_is_named_and_the_others_wait_is_not_in_their_step(run):
    training = run.record.training
    fast, slow = training.rank_profiles
    assert training.straggler == 1 and training.profile == slow
    assert slow["step"] - fast["step"] > DELAY * STEPS / 2 < fast["other ranks"] - slow["other ranks"]


def test_the_notebook_shows_the_text_and_figures_of_one_rank(run):
    assert "".join(output.get("text", "") for output in run.outputs).count("Epoch 5: train") == 1
    assert sum("image/png" in output.get("data", {}) for output in run.outputs) == 3


def test_one_ranks_error_fails_the_run_and_no_rank_is_left(run):
    assert run.error == "RankError: Rank 1 of 2 raised AssertionError: planted"
    assert_ended([rank["pid"] for rank in run.ranks])


@pytest.mark.parametrize("loader", LOADERS)
def test_training_takes_equal_steps_on_shares_that_are_split_anew(run, loader):
    first, second = (rank[loader] for rank in run.ranks)
    for one, other in zip(first["epochs"], second["epochs"], strict=True):
        assert len(one) == len(other) == first["length"] == second["length"] == 23 // 8
        assert len(set(chain(*one, *other))) == 16
    assert (set(chain(*first["epochs"][0])) == set(chain(*first["epochs"][1]))) == (loader == "replay")


@pytest.mark.parametrize("loader", LOADERS)
def test_evaluation_counts_each_sample_once_even_if_a_rank_has_none(run, loader):
    assert sorted(label for rank in run.ranks for label in chain(*rank[loader]["validation"])) == list(range(9))
    assert [rank[loader]["accuracies"] for rank in run.ranks] == [[0.2, 1]] * 2


def test_one_rank_prepares_a_file(run):
    assert sorted(rank["cached"] for rank in run.ranks) == [False, True]


def test_what_cannot_be_shared_is_refused_on_every_rank(run):
    for rank in run.ranks:
        assert "ranks 1" in rank["unsharded"] and "multiple of 2" in rank["odd batch"]
        assert "'rank 0'" in rank["first's error"]
