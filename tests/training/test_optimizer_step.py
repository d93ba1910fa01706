import pytest
import torch

from loaderbench.training.optimizer_step import optimizer_step


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(("clip_norm", "moves"), [(None, [-30, -40]), (5, [-3, -4]), (500, [-30, -40])])
def test_clipping_is_joint_and_follows_unscaling(scaled, clip_norm, moves):
    a, b = (torch.zeros((), requires_grad=True) for _ in range(2))
    a.grad = torch.tensor(7.0)  # left from an earlier step
    optimizers = [torch.optim.SGD([a], 1.0), torch.optim.SGD([b], 1.0)]
    halving = torch.optim.lr_scheduler.ExponentialLR(optimizers[1], 0.5)
    optimizer_step(30 * a + 40 * b, optimizers, torch.GradScaler("cpu", enabled=scaled), [halving], clip_norm)
    assert [a.item(), b.item()] == pytest.approx(moves)
    assert halving.get_last_lr() == [0.5]
