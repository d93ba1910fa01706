import pytest
import torch

from loaderbench.models import build_model

# Nine convolutions' weights, two values for each of their channels in batch norm, and the classifier.
RESNET9 = 9 * (3 * 64 + 2 * 128**2 + 128 * 256 + 2 * 256**2 + 256 * 128) + 25 * 64 * 128 + 2 * 1344 + 128 * 10
PARAMETERS = {"lenet": 62_006, "lenet-bn": 62_458, "resnet-small": 68_642, "resnet9": RESNET9}
PARAMETERS |= {"resnet110": 1_730_426, "densenet-40-36": 1_542_682}
# Two values for each normalised channel: the stem's, two layers' in each block, less the widening between stages.
PARAMETERS["resnet-small-no-bn"] = 68_642 - 2 * (8 + 6 * (8 + 16 + 32) - 8 - 16)
PARAMETERS["resnet110-no-bn"] = 1_730_426 - 2 * (16 + 36 * (16 + 32 + 64) - 16 - 32)
# The inputs of each block's six layers and of what follows it, and the 18 bottlenecks.
PARAMETERS["densenet-40-36-no-bn"] = 1_542_682 - 2 * (7 * (72 + 144 + 180) + 3 * 21 * 36 + 18 * 144)


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameter_count_on_cifar10(name):
    assert sum(weights.numel() for weights in build_model(name, (3, 32, 32), 10).parameters()) == PARAMETERS[name]


@pytest.mark.parametrize("name", PARAMETERS)
@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 16, 41)])
def test_any_shape_and_class_count_fits_and_every_weight_learns(name, shape):
    model = build_model(name, shape, 7)
    logits = model(torch.randn(2, *shape))
    logits.sum().backward()
    assert logits.shape == (2, 7)
    assert all(weights.grad is not None for weights in model.parameters())


@pytest.mark.parametrize("name", ["resnet-small-no-bn", "densenet-40-36-no-bn"])
def test_without_batch_norm_a_block_leaves_its_input_for_the_shortcut(name):
    model = build_model(name, (3, 8, 8), 10)
    block = next(part for part in model if list(part.children()))
    features = -torch.ones(1, model[0].out_channels, 8, 8)
    assert torch.equal(block(features.clone())[:, : features.shape[1]], features)


def test_first_weights_follow_the_seed_alone():
    first = build_model("lenet", (3, 32, 32), 10, seed=1)[0].weight
    torch.rand(5)
    state = torch.get_rng_state()
    assert torch.equal(build_model("lenet", (3, 32, 32), 10, seed=1)[0].weight, first)
    assert not torch.equal(build_model("lenet", (3, 32, 32), 10, seed=2)[0].weight, first)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(("name", "side"), [("lenet", 16), ("resnet9", 11), ("densenet-40-36", 4)])
def test_images_that_are_too_small_are_refused_with_the_fix(name, side):
    assert build_model(name, (1, side, side), 3)(torch.randn(2, 1, side, side)).shape == (2, 3)
    with pytest.raises(ValueError, match=r"Use (a ResNet|resnet-small)"):
        build_model(name, (1, side - 1, side), 3)


def test_an_unknown_model_lists_the_known():
    with pytest.raises(ValueError, match="lenet, lenet-bn"):
        build_model("lennet", (3, 32, 32), 10)
