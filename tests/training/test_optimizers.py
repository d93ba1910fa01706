import pytest
import torch

from loaderbench.training.optimizers import build_optimizer
from loaderbench.training.recipes import Recipe


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("triangle", [0.625, 0.78125, 0.46875, 0.15625]),
        ("cosine", [0.96194, 0.69134, 0.30866, 0.03806]),
        ("step", [1, 1, 0.1, 0.01]),
        ("constant", [1, 1, 1, 1]),
    ],
)
def test_a_schedule_spans_the_run_and_then_holds(schedule, expected):
    recipe = Recipe(learning_rate=1, schedule=schedule, epochs=2)
    optimizer, scheduler = build_optimizer(torch.nn.Linear(1, 1), recipe, epoch_length=2)
    rates = []
    for _ in range(5):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    assert rates == pytest.approx([*expected, expected[-1]], abs=1e-5)


def test_an_unknown_optimiser_lists_the_known():
    with pytest.raises(ValueError, match=r"optimizer is 'lion'\. Choose from sgd"):
        build_optimizer(torch.nn.Linear(1, 1), Recipe(optimizer="lion"), 1)
