"""Profiles, against sums done by hand."""

import pytest

from loaderbench.reporting.answers.profiles import epoch_parts, replay_floor
from loaderbench.reporting.rows import gather
from loaderbench.reporting.rules.likeness import parameter_differences
from loaderbench.reporting.tables.report import report_files
from loaderbench.results.record import Epoch, Training
from tests.results.made_up import case, ranked_record, record, results


def test_the_parts_of_an_epoch_add_up_and_paired_blocks_give_the_floor():
    profile = {"start-up": 9, "evaluation": 9, "step": 10, "data": 6, "engine": 1, "handler: log": 3}
    training = Training(images=100, epochs=[Epoch(seconds=10, loss=1)] * 2, profile=profile, replay_ratios=[0.4])
    (comparison,) = gather(results([record("stock", training=training)]))
    assert list(epoch_parts(comparison.rows["stock"]).values()) == pytest.approx([5, 3, 0, 0, 2])
    assert replay_floor(comparison) == pytest.approx(4)


def test_the_straggler_is_named_with_its_cause():
    text = report_files(results([ranked_record("stock")]))["report.md"]
    assert "1 (straggler)" in text and "0 (straggler)" not in text
    assert "Rank 1 is the straggler: others wait for it up to 40% of an epoch. Its excess is in: Waiting for" in text


def test_another_rank_count_is_another_experiment_and_its_epochs_are_not_timed():
    two = ranked_record("stock")
    epochs = (Epoch(seconds=99, loss=1, val_accuracy=0.9), *two.training.epochs)
    resumed = two.model_copy(update={"training": two.training.model_copy(update={"epochs": epochs})})
    now, before = (gather(results([r]))[0].rows["stock"] for r in (resumed, record("stock", cases=[case("alone", 1)])))
    assert (now.figure("training"), now.seconds_to(0.5)) == (10, None)
    assert parameter_differences(now, before) == ["ranks is 2, was 1"]
