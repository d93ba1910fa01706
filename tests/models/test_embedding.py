import pytest
import torch

from loaderbench.models.embedding import build_embedder


def test_resnet34_has_its_published_size_with_the_head_in_place_of_the_classifier():
    count = sum(weight.numel() for weight in build_embedder("resnet34", (3, 32, 32)).parameters())
    assert count == 21_797_672 - 513 * 1000 + 513 * 256 + 257 * 10


@pytest.mark.parametrize("backbone", ["lenet", "resnet18"])
def test_gray_images_get_ten_dimensions_that_depend_on_the_seed_alone(backbone):
    images = torch.rand(2, 1, 28, 28)
    first, again, other = (build_embedder(backbone, (1, 28, 28), seed)(images) for seed in (0, 0, 1))
    assert first.shape == (2, 10) and torch.equal(first, again) and not torch.equal(first, other)


def test_an_unknown_backbone_is_named():
    with pytest.raises(ValueError, match="backbone is 'vgg'"):
        build_embedder("vgg", (3, 32, 32))
