import copy
from dataclasses import astuple
from functools import partial

import pytest
import torch

from loaderbench.contenders.contender import Job
from loaderbench.contenders.locking import StockEpochs
from loaderbench.training.variance_reduction import SCSG, SVRG
from loaderbench.training.variance_reduction.probe import VarianceProbe
from loaderbench.training.variance_reduction.variance import measure_variance
from tests.training.variance_reduction.runs import gradient, images, mean_over, new_run


@pytest.mark.parametrize("stock", [False, True])
def test_at_the_snapshot_the_variance_is_zero_with_locking_and_positive_without(stock):
    run = new_run(SVRG, StockEpochs(Job(images(), 8, shuffle=True), 0, cache=True) if stock else None, dropout=0.3)
    (found,) = measure_variance(run.step, 0, [(run.step.gradients.weights(), run.step.gradients.weights())])
    assert found.locked == 0
    assert min(found.unlocked, found.stored, found.sgd) > 1e-3


@pytest.mark.parametrize("locking", [True, False])
def test_the_first_step_after_a_snapshot_is_the_mean_gradient_only_with_locking(locking):
    run = new_run(SVRG, locking=locking)
    batches = list(run.loader.replay(0))
    mean = mean_over([gradient(run.model, batch) for batch in batches], batches)
    run.trainer.run(run.step.batches, max_iters=1)
    direction = torch.cat([each.grad.reshape(-1) for each in run.model.parameters()])
    assert torch.allclose(direction, mean, atol=1e-6) == locking


@pytest.mark.parametrize(("method", "interval"), [(SVRG, 6), (partial(SCSG, interval=4), 4)])
def test_running_moments_equal_the_definition_with_every_direction_kept(method, interval):
    run, moved = new_run(method), new_run(SVRG, seed=1)
    (found,) = measure_variance(run.step, 2, [(moved.step.gradients.weights(), run.step.gradients.weights())])

    batches, redrawn = (list(run.loader.replay(2, redraw=redraw)) for redraw in (0, 1))
    now, same, other = (
        torch.stack([gradient(model, batch) for batch in draw])
        for model, draw in [(moved.model, batches), (run.model, batches), (run.model, redrawn)]
    )

    def mu(vectors):
        spans = [slice(start := number // interval * interval, start + interval) for number in range(6)]
        return torch.stack([mean_over(vectors[span], batches[span]) for span in spans])

    directions = now, now - same + mu(same), now - same + mu(other), now - other + mu(other)
    expected = [mean_over((each - mean_over(now, batches)).square().sum(1), batches).item() for each in directions]
    assert astuple(found) == pytest.approx(expected, rel=1e-4)


def test_the_probe_measures_the_weights_of_each_moment_and_changes_nothing():
    watched, unwatched, halfway = (new_run(SVRG, dropout=0.3) for _ in range(3))
    probe = VarianceProbe(watched.trainer, watched.step, epochs=[2], shares=[0, 0.02, 0.5, 1])
    for run in (watched, unwatched):
        run.trainer.run(run.step.batches, max_epochs=3)
    torch.testing.assert_close(watched.model.state_dict(), unwatched.model.state_dict(), rtol=0, atol=0)
    assert watched.step.evaluations == unwatched.step.evaluations

    halfway.trainer.run(halfway.step.batches, max_iters=9)
    (expected,) = measure_variance(halfway.step, 1, [(halfway.step.gradients.weights(), halfway.step.snapshot)])
    assert list(probe.found) == [2] and list(probe.found[2]) == [0, 1 / 6, 0.5, 1]
    assert probe.found[2][0.5] == expected and probe.found[2][0].locked == 0

    other = VarianceProbe(halfway.trainer, halfway.step, [], [])
    other.load_state_dict(copy.deepcopy(probe.state_dict()))
    assert other.found == probe.found
    with pytest.raises(ValueError, match="from 0 to 1"):
        VarianceProbe(halfway.trainer, halfway.step, [1], [33])
