"""The models that are trained. A new one is one file and one entry here."""

from collections.abc import Callable
from functools import partial

from torch import nn

from loaderbench.models.building import require_known, seeded
from loaderbench.models.densenet import densenet
from loaderbench.models.lenet import lenet
from loaderbench.models.resnet import resnet
from loaderbench.models.resnet9 import resnet9
from loaderbench.own.paths import call, is_import_path, load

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
    """A model by name or import path, whose first weights depend on the seed alone."""
    if is_import_path(name):
        return seeded(seed, _own_model, name, shape, classes)
    require_known("model", name, MODELS)
    return seeded(seed, MODELS[name], shape, classes)


def _own_model(path: str, shape: tuple[int, int, int], classes: int) -> nn.Module:
    channels = dict.fromkeys(("in_channels", "in_chans", "channels"), shape[0])
    counts = dict.fromkeys(("classes", "n_classes"), classes)
    model = call(load(path), usual={"num_classes": classes}, offered={"shape": shape} | channels | counts)
    if not isinstance(model, nn.Module):
        raise ValueError(f"It gave a {type(model).__name__}. Return a torch.nn.Module.")
    return model
