from dataclasses import replace

import pytest
from torch import nn

from loaderbench.training.imagenet import ImageNetRecipe

RECIPE = ImageNetRecipe(16, 1024, 0.5, 2, 0.9, 5e-5, 0.1, 0.08, 224, None)


def test_the_rate_rises_for_two_epochs_then_falls_to_zero_and_batch_norm_is_not_decayed():
    model = nn.Sequential(nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1))
    descent, scheduler = RECIPE.optimizer(model, 100)
    rates = []
    for _ in range(1600):
        rates.append(descent.param_groups[0]["lr"])
        descent.step()
        scheduler.step()
    assert [rates[step] for step in (0, 100, 200, 900, -1)] == pytest.approx([0, 0.25, 0.5, 0.25, 0], abs=0.002)
    decays = {id(weights): group["weight_decay"] for group in descent.param_groups for weights in group["params"]}
    assert [decays[id(weights)] for weights in model.parameters()] == [5e-5, 5e-5, 0, 0]


def test_resizing_is_progressive_only_on_request():
    assert {RECIPE.resolution_at(epoch) for epoch in range(16)} == {224}
    progressive = replace(RECIPE, start_resolution=160)
    assert [progressive.resolution_at(epoch) for epoch in range(16)] == [160] * 9 + [192] * 2 + [224] * 5
    assert replace(progressive, epochs=1).resolution_at(0) == 224


@pytest.mark.parametrize("mistake", [{"epochs": 0}, {"start_resolution": 256}, {"learning_rate": float("nan")}])
def test_mistakes_are_named(mistake):
    with pytest.raises(ValueError, match=f"{next(iter(mistake))} is"):
        replace(RECIPE, **mistake)
