import copy
import io
from functools import partial
from pathlib import Path

import pytest
import torch
from ignite.engine import Engine, Events
from ignite.handlers import Checkpoint
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import loaderbench as lb
from loaderbench.contenders.contender import Job
from loaderbench.contenders.locking import StockEpochs
from loaderbench.training.variance_reduction import SCSG, SGD, SVRG
from tests.training.variance_reduction.runs import gradient, images, mean_over, new_run

SCSG4 = partial(SCSG, interval=4)


def parts_of(run):
    return {name: getattr(run, name) for name in ("model", "optimizer", "step", "trainer")}


@pytest.mark.parametrize("locking", [True, False])
@pytest.mark.parametrize(("method", "interval"), [(SGD, None), (SVRG, 6), (SCSG4, 4)])
def test_steps_follow_the_formula_with_a_second_model_as_the_snapshot(method, interval, locking):
    run, plain = new_run(method, first_epoch=2, locking=locking), new_run(SGD)
    run.trainer.run(run.step.batches, max_epochs=3)
    snapshot = None
    for epoch in range(3):
        batches = list(run.loader.replay(epoch))
        seen = batches if locking else list(run.loader.replay(epoch, redraw=1))
        for number, batch in enumerate(batches):
            if interval and epoch and number % interval == 0:
                snapshot, ahead = copy.deepcopy(plain.model), seen[number : number + interval]
                mu = mean_over([gradient(snapshot, each) for each in ahead], ahead)
            direction = gradient(plain.model, batch) + (mu - gradient(snapshot, batch) if snapshot else 0)
            weights = list(plain.model.parameters())
            for each, part in zip(weights, direction.split([each.numel() for each in weights]), strict=True):
                each.grad = part.view(each.shape)
            plain.optimizer.step()
    torch.testing.assert_close(run.model.state_dict(), plain.model.state_dict())  # running statistics too
    assert run.step.evaluations == 44 * (7 if interval else 3)


@pytest.mark.parametrize("reset", [True, False])
def test_a_snapshot_pass_leaves_batch_norm_statistics_unchanged_only_with_the_reset(reset):
    run = new_run(SVRG, batch_norm_reset=reset)
    before = copy.deepcopy(run.model.state_dict())
    run.step.take_snapshot()
    changed = {name for name, value in run.model.state_dict().items() if not torch.equal(value, before[name])}
    assert changed == (set() if reset else {"1.running_mean", "1.running_var", "1.num_batches_tracked"})


def ridge_errors(method, epochs):
    """The distance from the closed-form answer after each epoch."""
    generator = torch.Generator().manual_seed(0)
    x, y = torch.randn(205, 6, generator=generator, dtype=torch.float64).split([5, 1], dim=1)
    y = y + x.sum(1, keepdim=True)
    answer = torch.linalg.solve(x.T @ x / 205 + 0.1 * torch.eye(5, dtype=torch.float64), x.T @ y / 205)
    model = nn.Linear(5, 1, bias=False, dtype=torch.float64)
    nn.init.zeros_(model.weight)
    optimizer = torch.optim.SGD(model.parameters(), 0.05, weight_decay=0.1)
    loader = lb.TensorizedLoader(TensorDataset(x, y), 10, shuffle=True, seed=0)
    step = method(model, optimizer, lambda output, target: (output - target).square().mean() / 2, loader)
    trainer, errors = Engine(step), []
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: errors.append((model.weight.T - answer).norm().item()))
    trainer.run(step.batches, max_epochs=epochs)
    return torch.tensor(errors, dtype=torch.float64)


def test_svrg_converges_linearly_on_ridge_regression_where_sgd_stalls():
    svrg, sgd = ridge_errors(SVRG, 25), ridge_errors(SGD, 25)
    assert svrg[-1] < 1e-9
    assert (svrg[1:] / svrg[:-1]).max() < 0.5  # a constant factor in every epoch
    assert sgd.min() > 1e-3 and sgd[-5:].mean() > sgd[5:10].mean() / 3


@pytest.mark.parametrize("stock", [False, True])
@pytest.mark.parametrize("method", [SGD, SVRG, SCSG4, partial(SVRG, locking=False)])
def test_a_checkpoint_after_any_step_resumes_to_the_very_same_weights(method, stock):
    def build(seed):
        loader = StockEpochs(Job(images(), 8, shuffle=True), 0, cache=True) if stock else None
        return new_run(method, loader, dropout=0.3, seed=seed, first_epoch=2)

    def save(checkpoint, *_):
        torch.save(checkpoint, saved.setdefault(whole.step.steps, io.BytesIO()))

    whole, saved = build(0), {}
    whole.trainer.add_event_handler(Events.ITERATION_COMPLETED, Checkpoint(parts_of(whole), save, n_saved=None))
    whole.trainer.run(whole.step.batches, max_epochs=3)
    for steps in (3, 6, 7, 10, 11, 12, 17):
        resumed = build(1)
        Checkpoint.load_objects(parts_of(resumed), torch.load(io.BytesIO(saved[steps].getvalue()), weights_only=True))
        resumed.trainer.run(resumed.step.batches)
        torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)
        assert resumed.step.evaluations == whole.step.evaluations


def test_a_checkpoint_of_version_1_resumes():
    whole, resumed = new_run(SVRG), new_run(SVRG, seed=1)
    whole.trainer.run(whole.step.batches, max_epochs=2)
    Checkpoint.load_objects(parts_of(resumed), torch.load(Path(__file__).with_name("checkpoint-version-1.pt")))
    assert resumed.step.steps == 8
    resumed.trainer.run(resumed.step.batches)
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=1e-3)


@pytest.mark.parametrize("user_code", [False, True])
def test_snapshots_in_mid_epoch_are_the_same_with_any_worker_count(user_code):
    states = []
    for options in ({"num_workers": 0}, {"num_workers": 2, "persistent_workers": True}):
        dataset = images()
        dataset.transform.transforms += [lambda image: image * torch.rand(())] * user_code
        run = new_run(SCSG4, lb.TensorizedLoader(dataset, 8, shuffle=True, **options))
        run.trainer.run(run.step.batches, max_epochs=2)
        states.append(run.model.state_dict())
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_a_distributed_sampler_moves_on_each_epoch():
    dataset, labels = images(), []
    sampler = DistributedSampler(dataset, num_replicas=2, rank=1)
    run = new_run(SVRG, lb.TensorizedLoader(dataset, 22, sampler=sampler))
    run.trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda engine: labels.append(engine.state.output["y"]))
    run.trainer.run(run.step.batches, max_epochs=2)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        assert labels[epoch].tolist() == [index % 3 for index in sampler]


def test_misuse_is_refused_with_the_fix():
    with pytest.raises(TypeError, match="Use TensorizedLoader"):
        new_run(SVRG, DataLoader(images(), 8))
    with pytest.raises(ValueError, match="seed="):
        new_run(SVRG, lb.TensorizedLoader(images(), 8, shuffle=True, generator=torch.Generator()))
    with pytest.raises(ValueError, match="first_epoch is 0"):
        new_run(SVRG, first_epoch=0)
    with pytest.raises(ValueError, match=r"interval is 2\.5"):
        new_run(SCSG, interval=2.5)
    run = new_run(SVRG)
    with pytest.raises(ValueError, match=r"step\.batches"):
        run.trainer.run(run.loader)
    with pytest.raises(ValueError, match="saved with method SVRG"):
        new_run(SCSG).step.load_state_dict(run.step.state_dict())
    with pytest.raises(ValueError, match="upgrade"):
        run.step.load_state_dict(run.step.state_dict() | {"version": 2})
    run = new_run(SVRG)
    run.trainer.load_state_dict({"iteration": 6, "epoch_length": 6, "max_epochs": 2})
    with pytest.raises(ValueError, match="Put the step in the checkpoint"):
        run.trainer.run(run.step.batches)
