"""What an image is at some point of a transform. torchvision computes differently for each kind."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors

from loaderbench.torch_internals import without_subclass_dispatch

_MODES = {"L": 1, "RGB": 3, "RGBA": 4}
_DTYPES = {torch.uint8: "uint8", torch.float32: "float32"}


class UnfusedError(Exception):
    """A transform has no fast form for this input. The message says why."""


def need(condition: object, reason: str) -> None:
    if not condition:
        raise UnfusedError(reason)


@dataclass(frozen=True)
class ImageSpec:
    kind: type  # PIL's Image, torch's Tensor or torchvision's Image
    dtype: str
    channels: int

    @property
    def pil(self) -> bool:
        return self.kind is Image.Image

    def colour(self, value: Any) -> tuple[float, ...]:
        """A transform's fill or value, as one number a channel."""
        need(not isinstance(value, dict), "its fill depends on the input's type")
        values = np.atleast_1d(np.asarray(0 if value is None else value, np.float64))
        need(values.shape in ((1,), (self.channels,)), f"{value} is not a colour for {self.channels} channels")
        if self.dtype == "uint8" and not ((values >= 0) & (values <= 255) & (values % 1 == 0)).all():
            raise UnfusedError(f"{value} is not a uint8 colour")
        return tuple(np.broadcast_to(values, self.channels).tolist())

    def pixels(self, image: Any) -> np.ndarray:
        """A C x H x W copy of an image of this spec. Users' code may write to the image again."""
        if self.pil:
            return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
        with without_subclass_dispatch():
            return image.numpy().copy()

    def stack(self, pixels: list[np.ndarray]) -> np.ndarray:
        """N x C x H x W, in the memory order that they have."""
        if self.pil:
            return np.stack([one.transpose(1, 2, 0) for one in pixels]).transpose(0, 3, 1, 2)
        return np.stack(pixels)

    def unstack(self, batch: torch.Tensor) -> list[Any]:
        """The images that torchvision would hand on."""
        if self.pil:
            pixels = batch.numpy().transpose(0, 2, 3, 1)
            return [Image.fromarray(image[..., 0] if self.channels == 1 else image) for image in pixels]
        images = batch.unbind()
        return list(images) if self.kind is torch.Tensor else [image.as_subclass(self.kind) for image in images]


def describe(image: Any) -> tuple[ImageSpec, Any] | None:
    """The spec and size of something that users' code returned, if kernels can take it."""
    if isinstance(image, Image.Image):
        usable = image.mode in _MODES and 0 not in image.size
        return (ImageSpec(Image.Image, "uint8", _MODES[image.mode]), image.size) if usable else None
    if type(image) not in (torch.Tensor, tv_tensors.Image):
        return None
    with without_subclass_dispatch():
        shape, dtype = image.shape, _DTYPES.get(image.dtype)
        if dtype is None or len(shape) != 3 or shape[0] not in (1, 3, 4) or 0 in shape:
            return None
        return (ImageSpec(type(image), dtype, shape[0]), shape) if image.is_cpu and not image.requires_grad else None
