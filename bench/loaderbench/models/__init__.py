"""The models that are trained. A new one is one file and one entry here."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from loaderbench.models.densenet import densenet
from loaderbench.models.lenet import lenet
from loaderbench.models.own import own_model
from loaderbench.models.resnet import resnet
from loaderbench.models.resnet9 import resnet9
from loaderbench.own.paths import is_import_path

_resnet_small = partial(resnet, widths=(8, 16, 32), blocks=3)
_resnet110 = partial(resnet, widths=(16, 32, 64), blocks=18)
_densenet = partial(densenet, growth=36, layers=6)

# Each takes the images' channels, height and width, and the number of classes.
MODELS: dict[str, Callable[[tuple[int, int, int], int], nn.Module]] = {
    "lenet": lenet,
    "lenet-bn": partial(lenet, batch_norm=True),
    "resnet-small": _resnet_small,
    "resnet-small-no-bn": partial(_resnet_small, batch_norm=False),
    "resnet110": _resnet110,
    "resnet110-no-bn": partial(_resnet110, batch_norm=False),
    "densenet-40-36": _densenet,
    "densenet-40-36-no-bn": partial(_densenet, batch_norm=False),
    "resnet9": resnet9,
}


def build_model(name: str, shape: tuple[int, int, int], classes: int, seed: int = 0) -> nn.Module:
    """A model whose first weights depend on the seed alone, so that every loader starts from the same ones."""
    build = partial(own_model, name) if is_import_path(name) else MODELS.get(name)
    if build is None:
        raise ValueError(f"model is {name!r}, which is not known. Choose from {', '.join(MODELS)}.")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build(shape, classes)
