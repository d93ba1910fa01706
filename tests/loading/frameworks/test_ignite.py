"""ignite's DeterministicEngine."""

import inspect

import pytest
import torch
from ignite.engine import DeterministicEngine, Engine, Events
from ignite.engine.deterministic import update_dataloader
from torch.utils.data import DataLoader, DistributedSampler

import loaderbench as lb
from loaderbench.loading.frameworks.ignite_internals import FIRE_EVENT, PROCESS_FUNCTION, START_EPOCH
from tests.loading.frameworks.scenes import assert_equal, labels, numbered, with_options


def run(loader, seed=0, start=0, on_epoch=lambda engine: None, epoch_length=None, max_epochs=3):
    batches = []
    engine = DeterministicEngine(lambda _, batch: batches.append(batch))
    engine.add_event_handler(Events.EPOCH_STARTED, on_epoch)
    state = {"iteration": start, "epoch_length": epoch_length or len(loader), "max_epochs": max_epochs}
    engine.load_state_dict({**state, "rng_states": None})
    torch.manual_seed(seed)
    engine.run(loader)
    return batches


@pytest.mark.parametrize("options", [{}, {"seed": None}, {"distributed": True}])
@pytest.mark.parametrize(("start", "epoch_length"), [(3, 10), (10, 10), (17, 10), (13, 7)])
def test_a_run_resumes_from_the_engine_s_state_alone(options, start, epoch_length):
    whole = run(with_options(**options), epoch_length=epoch_length)
    assert whole[0][0].dtype == torch.bfloat16 and not torch.equal(whole[0][1], whole[10][1])
    assert_equal(run(with_options(**options), start=start, epoch_length=epoch_length), whole[start:])


@pytest.mark.parametrize("kind", [DataLoader, lb.TensorizedLoader])
def test_without_a_seed_the_engine_s_decides(kind):
    loader = kind(numbered(40), 4, shuffle=True)
    first = run(loader, seed=1)
    assert_equal(run(loader, seed=1), first)
    assert labels(run(loader, seed=1, start=14)) == labels(first[14:])
    assert labels(run(loader, seed=2)) != labels(first)


def test_with_a_seed_the_batches_are_the_loader_s_own():
    loader = with_options()
    expected = [batch for epoch in range(3) for batch in loader.replay(epoch)]
    assert_equal(run(loader, max_epochs=1) + run(loader, max_epochs=2), expected)
    assert_equal(run(loader, start=14), expected[14:])


@pytest.mark.parametrize("start", [0, 7])
def test_a_sampler_keeps_the_epoch_that_a_handler_tells_it(start):
    def seen(kind):
        sampler = DistributedSampler(dataset := numbered(40), 2, 0)
        loader = kind(dataset, 4, sampler=sampler)
        return labels(run(loader, start=start, on_epoch=lambda engine: sampler.set_epoch(engine.state.epoch)))

    assert seen(lb.TensorizedLoader) == seen(DataLoader)


def test_a_loader_keeps_the_epoch_that_a_handler_tells_it():
    def seen(start):
        loader = with_options()
        return run(loader, start=start, on_epoch=lambda engine: loader.set_epoch(engine.state.epoch))

    assert_equal(seen(14), seen(0)[14:])


def test_another_batch_sampler_can_be_swapped_in():
    loader = update_dataloader(with_options(batch_transform=None), [[3, 1], [2]])
    assert labels(loader) == [[3, 1], [2]] and next(iter(loader))[0].dtype == torch.bfloat16


def test_ignite_s_private_api_is_as_the_adapter_expects():
    changed = "ignite has changed: update loading/frameworks/ignite_internals.py"
    setup = inspect.getsource(DeterministicEngine._setup_engine)
    assert setup.index("_dataset_kind") < setup.index("update_dataloader(") < setup.index("_from_iteration("), changed
    assert list(inspect.signature(DeterministicEngine._from_iteration).parameters) == ["self", "iteration"], changed
    assert hasattr(DeterministicEngine, "_setup_seed"), changed
    engine = Engine(step := lambda *_: None)
    for name in (FIRE_EVENT, PROCESS_FUNCTION, START_EPOCH, "_internal_run_generator"):
        assert hasattr(engine, name), f"{changed} for {name}"
    engine.add_event_handler(Events.STARTED, step, 1)
    assert [handler for handler, _args, _kwargs in engine._event_handlers[Events.STARTED]] == [step], changed
    assert '"_parent"' in inspect.getsource(Engine._compare_handlers), changed
