"""Accelerate on one process, and the launch of the checks on two."""

import inspect
import pickle
import subprocess
import sys
from itertools import islice

import pytest
import torch
from accelerate import data_loader, skip_first_batches
from accelerate.state import GradientState
from torch.utils.data import DataLoader, DistributedSampler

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


@pytest.mark.parametrize("options", [{}, {"distributed": True}, {"device": "cpu"}])
@pytest.mark.parametrize("configuration", [{}, {"dispatch_batches": True}, {"use_seedable_sampler": True}])
def test_a_prepared_loader_gives_its_own_batches(options, configuration):
    prepared = accelerator(**configuration).prepare(with_options(**options))
    loader = with_options()
    assert isinstance(prepared, DataLoader) and len(prepared) == 10 and prepared.total_batch_size == 4
    assert prepared.explain().fused
    for _ in range(2):
        assert_equal(batches := list(prepared), loader)
    assert batches[0][0].is_contiguous(memory_format=torch.channels_last)


def test_the_dataset_is_not_read_sample_by_sample():
    prepared = accelerator().prepare(with_options())
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code))
    try:
        list(prepared)
        list(skip_first_batches(prepared, 3))
    finally:
        sys.setprofile(None)
    assert lb.ArrayDataset.__getitem__.__code__ not in called


def test_batches_are_placed_unless_that_is_turned_off():
    accelerator()
    for placed, device in [(True, "meta"), (False, "cpu")]:
        prepared = data_loader.prepare_data_loader(with_options(), torch.device("meta"), put_on_device=placed)
        assert {field.device.type for field in next(iter(prepared))} == {device}


def test_preparing_twice_or_pickling_changes_nothing():
    run = accelerator()
    prepared = run.prepare(with_options())
    assert run.prepare(prepared) is prepared
    assert_equal(pickle.loads(pickle.dumps(prepared)), with_options())


def test_an_epoch_that_is_cut_short_is_not_repeated():
    prepared = accelerator().prepare(with_options())
    for epoch in range(3):
        assert_equal(islice(prepared, 3), with_options().replay(epoch, range(3)))


@pytest.mark.parametrize("prepares", [True, False])
def test_accumulation_ends_with_the_epoch(prepares):
    run = accelerator(steps=4)
    loader = with_options(distributed=True, device=run.device)
    loader = run.prepare(loader) if prepares else loader
    assert synchronised_steps(run, run.prepare(DataLoader(plain(40), 4))) == [3, 7, 9]
    assert synchronised_steps(run, loader) == synchronised_steps(run, loader) == [3, 7, 9]
    assert synchronised_steps(run, run.skip_first_batches(loader, 4)) == [3, 5]
    assert not GradientState().in_dataloader


def test_a_second_loader_does_not_end_a_prepared_one_s_accumulation():
    run = accelerator(steps=4)
    pairs = zip(run.prepare(with_options()), with_options(20, device=run.device), strict=False)
    assert synchronised_steps(run, pairs) == [3]


@pytest.mark.parametrize("prepares", [True, False])
@pytest.mark.parametrize("count", [0, 3, 10, 12])
def test_skipping_gives_the_rest_of_the_epoch_and_then_the_next(prepares, count):
    run = accelerator()
    loader = with_options(distributed=True, device=run.device)
    loader = run.prepare(loader) if prepares else loader
    rest = skip_first_batches(loader, count)
    assert len(rest) == max(10 - count, 0)
    assert_equal(rest, list(with_options())[count:])
    assert_equal(loader, with_options().replay(1))


def test_skipping_keeps_the_epoch_that_a_sampler_was_told():
    sampler = DistributedSampler(dataset := numbered(40), 2, 1)
    sampler.set_epoch(5)
    expected = labels(DataLoader(dataset, 4, sampler=sampler))[2:]
    assert labels(accelerator().skip_first_batches(lb.TensorizedLoader(dataset, 4, sampler=sampler), 2)) == expected


@pytest.mark.parametrize("step", [1, 4, 10])
@pytest.mark.parametrize("set_epoch", [False, True])
@pytest.mark.parametrize("configuration", [{}, {"stateful": True}, {"use_seedable_sampler": True}])
def test_a_saved_state_goes_on_as_the_unbroken_run(step, set_epoch, configuration, tmp_path):
    check_resuming(tmp_path, lambda: with_options(seed=None), 1, step, set_epoch, **configuration)


def test_an_order_from_a_generator_resumes_too(tmp_path):
    check_resuming(tmp_path, lambda: with_options(seed=None, generator=torch.Generator().manual_seed(1)), 1, 4)


def test_without_skipping_a_loaded_state_begins_its_epoch_again(tmp_path):
    run = accelerator()
    prepared = run.prepare(with_options())
    prepared.set_epoch(2)
    list(islice(prepared, 4))
    run.save_state(tmp_path)
    run.load_state(tmp_path)
    assert_equal(prepared, with_options().replay(2))


def test_a_run_may_go_on_with_other_data(tmp_path):
    run = accelerator()
    list(run.prepare(with_options()))
    run.save_state(tmp_path)
    run = accelerator()
    prepared = run.prepare(with_options(24))
    with pytest.warns(UserWarning, match="leaves this loader as it is"):
        run.load_state(tmp_path)
    assert_equal(prepared, with_options(24))


def test_states_pass_between_prepared_and_unprepared_loaders():
    first = with_options()
    list(islice(first, 3))
    second = accelerator().prepare(with_options(seed=None))
    second.load_state_dict(first.state_dict())
    assert_equal(islice(second, 4), with_options().replay(0, range(3, 7)))
    third = with_options(seed=None)
    third.load_state_dict(second.state_dict())
    assert_equal(third, with_options().replay(0, range(7, 10)))


def test_a_look_after_loading_a_state_loses_nothing():
    first = with_options()
    list(islice(first, 3))
    prepared = accelerator().prepare(with_options())
    prepared.load_state_dict(first.state_dict())
    next(iter(prepared))
    assert_equal(prepared, with_options().replay(0, range(3, 10)))


def test_skip_bad_loses_only_the_bad_samples():
    run = accelerator()
    prepared = run.prepare(lb.TensorizedLoader(Damaged(13, {1, 4, 5, 6, 7, 12}), 4, skip_bad=True))
    assert gathered(run, prepared) == [0, 2, 3, 8, 9, 10, 11]
    assert sorted(prepared.skipped) == [1, 4, 5, 6, 7, 12]


def test_a_stream_keeps_the_options():
    run = accelerator()
    prepared = run.prepare(lb.TensorizedLoader(Stream(), 4, dtype=torch.float16))
    expected = [[images.half(), label] for images, label in DataLoader(Stream(), 4)]
    assert_equal(prepared, expected)
    assert_equal(skip_first_batches(prepared, 2), expected[2:])


def test_neither_library_is_imported_unasked_and_a_late_import_is_safe():
    script = """
import sys, torch, loaderbench as lb
loader = lb.TensorizedLoader([torch.zeros(2)] * 8, 4, dtype=torch.float16)
list(loader)
assert not {"accelerate", "ignite", "transformers"} & set(sys.modules)
import accelerate
try:
    accelerate.skip_first_batches(loader, 1)
except RuntimeError as error:
    assert "accelerator.prepare()" in str(error)
else:
    sys.exit("The options were lost.")
assert next(iter(accelerate.Accelerator(cpu=True).prepare(loader))).dtype == torch.float16
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_accelerate_s_private_api_is_as_the_adapter_expects():
    changed = "Accelerate has changed: update loading/frameworks/accelerate.py"
    prepared = accelerator().prepare(DataLoader(range(4)))
    for name in ("base_dataloader", "iteration", "end_of_dataloader", "remainder", "total_batch_size"):
        assert hasattr(prepared, name), f"{changed} for {name}"
    for name in ("_shared_state", "_add_dataloader", "_remove_dataloader"):
        assert hasattr(GradientState, name), f"{changed} for {name}"
    assert list(inspect.signature(skip_first_batches).parameters) == ["dataloader", "num_batches"], changed
    assert "_is_accelerate_prepared" in inspect.getsource(type(accelerator()).prepare_data_loader), changed
    assert "self.base_dataloader.__iter__()" in inspect.getsource(data_loader.DataLoaderShard), changed
    assert "prefetch_factor" in data_loader._PYTORCH_DATALOADER_KWARGS, changed


def test_two_processes(tmp_path, run_on_two_ranks):
    run_on_two_ranks("-m", "tests.loading.frameworks.two_processes", tmp_path)
    assert sorted(path.name for path in tmp_path.glob("passed-*")) == ["passed-0", "passed-1"]
