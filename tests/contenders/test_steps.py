import pytest
import torch
from torchvision import transforms
from torchvision.transforms import v2

from loaderbench.contenders.contender import UnsupportedError
from loaderbench.contenders.steps import photo_recipe
from tests.contenders.jobs import MEAN, STD, normalised


class OwnFlip(transforms.RandomHorizontalFlip):
    pass


def test_both_of_torchvisions_apis_give_the_same_recipe():
    first = normalised(transforms.Compose([transforms.RandomResizedCrop(64), transforms.RandomHorizontalFlip(0.3)]))
    ending = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    second = v2.Compose([v2.ToImage(), v2.RandomHorizontalFlip(0.3), v2.RandomResizedCrop(64), *ending])
    recipe = photo_recipe(first)
    assert recipe == photo_recipe(second)
    assert (recipe.size, recipe.flip, recipe.scale, recipe.centre_ratio) == (64, 0.3, (0.08, 1.0), None)
    assert recipe.mean + recipe.std == pytest.approx([255 * value for value in MEAN + STD])


def test_validation_has_a_centre_ratio():
    assert photo_recipe(normalised(transforms.Resize(256), transforms.CenterCrop(224))).centre_ratio == 0.875


@pytest.mark.parametrize(
    "transform",
    [
        normalised(transforms.RandomResizedCrop(64), OwnFlip()),
        normalised(transforms.RandomResizedCrop((64, 32))),
        normalised(transforms.Resize((80, 80)), transforms.CenterCrop(64)),
        transforms.Compose([normalised(transforms.RandomResizedCrop(64)), transforms.RandomErasing()]),
        transforms.RandomResizedCrop(64),
    ],
)
def test_anything_more_is_refused_not_dropped(transform):
    with pytest.raises(UnsupportedError):
        photo_recipe(transform)
