"""The network of the Siamese study: a backbone without its classifier, then 512-256-10."""

from torch import nn
from torchvision import models

from loaderbench.models import MODELS
from loaderbench.models.building import require_known, seeded

FEATURES = 512
TORCHVISION_BACKBONES = {"resnet18": models.resnet18, "resnet34": models.resnet34}


def build_embedder(backbone: str, shape: tuple[int, int, int], seed: int = 0) -> nn.Module:
    """The first weights depend on the seed alone. Any of `MODELS` serves too, with its last layer widened to 512."""
    require_known("backbone", backbone, TORCHVISION_BACKBONES, MODELS)

    def build() -> nn.Module:
        if backbone in MODELS:
            return with_head(MODELS[backbone](shape, FEATURES))
        body = TORCHVISION_BACKBONES[backbone]()
        body.fc = nn.Identity()
        if shape[0] != 3:
            body.conv1 = nn.Conv2d(shape[0], 64, 7, stride=2, padding=3, bias=False)
        return with_head(body)

    return seeded(seed, build)


def with_head(backbone: nn.Module) -> nn.Module:
    """Two more layers turn the backbone's 512 features into an embedding of ten dimensions."""
    return nn.Sequential(backbone, nn.Linear(FEATURES, 256), nn.ReLU(inplace=True), nn.Linear(256, 10))
