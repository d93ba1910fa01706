"""Run under torchrun: a prepared TensorizedLoader beside a prepared DataLoader, and Trainer, on two processes."""

import io
import sys
from itertools import product
from pathlib import Path

import pytest
import torch
from accelerate.utils import gather_object
from torch.utils.data import BatchSampler, DataLoader, SequentialSampler
from transformers import Trainer

import loaderbench as lb
from tests.loading.frameworks.scenes import (
    Damaged,
    Stream,
    accelerator,
    assert_equal,
    check_resuming,
    gathered,
    labels,
    numbered,
    plain,
    synchronised_steps,
    with_options,
)
from tests.loading.frameworks.trainers import as_dict, make_trainer

CONFIGURATIONS = [
    {},
    {"split_batches": True},
    {"even_batches": False},
    {"split_batches": True, "even_batches": False},
    {"dispatch_batches": True},
    {"dispatch_batches": True, "split_batches": True},
    {"use_seedable_sampler": True, "data_seed": 3},
]


def same_as_dataloader():
    for configuration, count, drop_last in product(CONFIGURATIONS, (3, 16, 21, 26), (False, True)):
        if configuration.get("dispatch_batches") and drop_last and count < 8:
            continue  # Accelerate cannot dispatch an empty epoch
        run = accelerator(steps=2, **configuration)
        shuffle = not configuration.get("dispatch_batches")
        seen = []
        for kind, options in [(DataLoader, {}), (lb.TensorizedLoader, {"channels_last": True, "distributed": True})]:
            generator = torch.Generator().manual_seed(0) if "data_seed" not in configuration else None
            loader = run.prepare(kind(plain(count), 4, shuffle, drop_last=drop_last, generator=generator, **options))
            metrics = gathered(run, loader) if run.even_batches else []
            seen.append([len(loader), list(loader), metrics, synchronised_steps(run, loader)])
        torch.testing.assert_close(*seen, msg=lambda text, case=(configuration, count, drop_last): f"{case}: {text}")


def samplers_are_sharded_as_for_dataloader():
    run = accelerator()
    orders = [
        {"batch_sampler": [[0, 1, 2], [3], [4, 5], [6, 7, 8], [9]]},
        {"sampler": BatchSampler(SequentialSampler(range(10)), 3, False), "batch_size": None},
    ]
    dataset = torch.utils.data.TensorDataset(torch.zeros(10), torch.arange(10))
    for order in orders:
        ours, stock = (run.prepare(kind(dataset, **order)) for kind in (lb.TensorizedLoader, DataLoader))
        assert labels(ours) == labels(stock)
    assert gathered(run, run.prepare(lb.TensorizedLoader(dataset, 2, sampler=range(7)))) == list(range(7))
    prepared = run.prepare(lb.TensorizedLoader(dataset, 2))
    prepared.batch_sampler.even_batches = False  # as join_uneven_inputs does
    assert len(labels(prepared)) == len(prepared) == 3 - run.process_index


def each_gets_the_loader_s_own_batches():
    run = accelerator()
    for options in ({}, {"distributed": True}):
        prepared = run.prepare(with_options(**options))
        for epoch in range(2):
            assert_equal(prepared, list(with_options().replay(epoch))[run.process_index :: 2])


def processes_that_are_seeded_differently_agree():
    run = accelerator()
    torch.manual_seed(run.process_index)
    prepared = run.prepare(lb.TensorizedLoader(plain(21), 4, shuffle=True))
    first, second = gathered(run, prepared), gathered(run, prepared)
    assert sorted(first) == sorted(second) == list(range(21)) and first != second
    next(iter(prepared))
    torch.save(prepared.state_dict(), file := io.BytesIO())
    assert len(set(gather_object([file.getvalue()]))) == 1  # all of them write it to one path


def runs_resume(folder):
    for configuration, step in product([*CONFIGURATIONS[:2], *CONFIGURATIONS[4:], {"stateful": True}], (1, 4, 5)):
        check_resuming(folder, lambda: with_options(37, seed=None), 1, step, **configuration)
    check_resuming(folder, lambda: with_options(37, drop_last=True), 1, 4)


def bad_samples_are_left_out_of_metrics():
    bad = {1, 4, 5, 6, 7, 20}
    for configuration in CONFIGURATIONS[:2]:
        run = accelerator(**configuration)
        prepared = run.prepare(lb.TensorizedLoader(Damaged(21, bad), 4, skip_bad=True))
        assert gathered(run, prepared) == sorted(set(range(21)) - bad)
        assert len(list(prepared)) == len(prepared)
    with pytest.raises(ValueError, match="skip_bad"):
        accelerator(dispatch_batches=True).prepare(lb.TensorizedLoader(Damaged(21, bad), 4, skip_bad=True))


def streams_keep_the_options():
    for dispatches in (True, False):
        run = accelerator(dispatch_batches=dispatches)
        prepared = run.prepare(lb.TensorizedLoader(Stream(), 4, dtype=torch.float16, channels_last=True))
        assert_equal(prepared, [[images.half(), label] for images, label in run.prepare(DataLoader(Stream(), 4))])


def an_unprepared_distributed_loader_is_right():
    run = accelerator(steps=4)
    loader = with_options(80, distributed=True, device=run.device)
    assert synchronised_steps(run, loader) == [3, 7, 9]
    expected = list(loader.replay())[3:]
    assert_equal(run.skip_first_batches(loader, 3), expected)
    assert gathered(accelerator(), lb.TensorizedLoader(plain(11), 4, distributed=True)) == list(range(11))


def trainers_agree_and_resume(folder):
    stock = make_trainer(Trainer, folder / "stock", plain(22), data_collator=as_dict)
    stock.train()
    ours = make_trainer(lb.TensorizedTrainer, folder / "ours", plain(22))
    ours.train()
    assert ours.args.world_size == 2 and ours.get_train_dataloader().explain().fused
    torch.testing.assert_close(ours.model.state_dict(), stock.model.state_dict())
    assert ours.predict(plain(21)).label_ids.tolist() == list(range(21))

    whole = make_trainer(lb.TensorizedTrainer, folder / "whole", numbered(22), save_steps=3)
    whole.train()
    whole.accelerator.wait_for_everyone()
    resumed = make_trainer(lb.TensorizedTrainer, folder / "resumed", numbered(22))
    resumed.train(resume_from_checkpoint=str(folder / "whole" / "checkpoint-3"))
    torch.testing.assert_close(dict(resumed.model.named_parameters()), dict(whole.model.named_parameters()))


def main(folder):
    an_unprepared_distributed_loader_is_right()
    same_as_dataloader()
    samplers_are_sharded_as_for_dataloader()
    each_gets_the_loader_s_own_batches()
    processes_that_are_seeded_differently_agree()
    runs_resume(folder / "state")
    bad_samples_are_left_out_of_metrics()
    streams_keep_the_options()
    trainers_agree_and_resume(folder)
    run = accelerator()
    (folder / f"passed-{run.process_index}").touch()
    run.wait_for_everyone()
    run.end_training()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
