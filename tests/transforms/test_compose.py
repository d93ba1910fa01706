"""Unwrapping Compose and Sequential."""

import torch
from torch import nn
from torchvision import transforms as v1
from torchvision.transforms import v2

from loaderbench.transforms.compose import flatten, map_steps

STEPS = [v1.CenterCrop(5), v2.Pad(1), v1.Normalize([0.5], [0.2])]


def test_every_kind_of_composition_is_unwrapped():
    assert flatten(v1.Compose([v2.Compose(STEPS[:1]), nn.Sequential(*STEPS[1:])])) == STEPS
    assert flatten(None) == []


def test_a_subclass_or_a_composition_with_hooks_stays_whole():
    subclassed = type("Own", (v1.Compose,), {})(STEPS)
    hooked = nn.Sequential(*STEPS)
    hooked.register_forward_hook(lambda module, inputs, image: -image)
    assert flatten(v1.Compose([subclassed, hooked])) == [subclassed, hooked]


def test_mapping_the_steps_leaves_the_original_alone():
    transform = v2.Compose([STEPS[0], nn.Sequential(*STEPS[1:])])
    image = torch.linspace(0, 1, 64).view(1, 8, 8)
    called = []
    twin = map_steps(transform, lambda step: lambda image: called.append(step) or step(image))
    assert torch.equal(twin(image), transform(image))
    assert called == flatten(transform) == STEPS
