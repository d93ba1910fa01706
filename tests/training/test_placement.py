import pytest
import torch

from loaderbench.training.placement import Placement


@pytest.mark.parametrize("channels_last", [False, True])
def test_batches_of_either_format_come_out_alike(channels_last):
    place, images = Placement("cpu", channels_last=channels_last), torch.randn(2, 3, 4, 5)
    wanted = images.contiguous(memory_format=torch.channels_last) if channels_last else images
    for given in (images, images.contiguous(memory_format=torch.channels_last)):
        placed, _ = place.batch((given, torch.zeros(2)))
        assert placed.stride() == wanted.stride() and torch.equal(placed, images)
    assert place.batch((wanted, torch.zeros(2)))[0] is wanted


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_the_model_runs_at_the_precision_and_only_float16_scales_the_loss(precision):
    place = Placement("cpu", precision)
    with place.autocast():
        assert torch.nn.Linear(2, 2)(torch.ones(2)).dtype == getattr(torch, precision)
    assert place.scaler().is_enabled() == (precision == "float16")


@pytest.mark.parametrize("options", [{"device": "gpu"}, {"device": "cuda:99"}, {"precision": "half"}])
def test_a_bad_choice_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} is"):
        Placement(**options)
