"""What a loader makes of plain colours, with its augmentation off: its normalisation and channel order, exactly."""

from typing import Any

import numpy as np
import torch
from PIL import Image

from loaderbench.diagnosis.dataset_transforms import map_transforms, unchanged
from loaderbench.diagnosis.fields import as_array, as_images
from loaderbench.diagnosis.split_reader import SplitReader

PROBE_COLORS = ((40, 40, 40), (220, 40, 40), (40, 220, 40), (40, 40, 220))
_COPIES = 8
_CROPS = ("RandomCrop", "RandomResizedCrop")  # they set the size, and leave the middle of a plain image alone
_AUGMENTING = ("Random", "Augment", "AugMix", "Jitter", "Gaussian", "Elastic", "JPEG")


def probe_colors(split: SplitReader) -> tuple[str, np.ndarray] | None:
    """The kind of image that the transform takes, and its output for each colour. None if that is not certain."""
    if split.order is None or not split.loaded.images:
        return None
    kinds: set[str] = set()
    try:
        colours = np.array([_output(split, int(split.order.indices[0]), colour, kinds) for colour in PROBE_COLORS])
    except Exception:  # the transform takes something other than one 8-bit image
        return None
    steady = np.ptp(colours, axis=1).max() <= 1e-3 * np.ptp(colours)  # not if the user's own steps are random
    return (kinds.pop(), colours[:, 0]) if len(kinds) == 1 and steady and np.ptp(colours, axis=0).max() > 0 else None


def _output(split: SplitReader, index: int, colour: tuple[int, int, int], kinds: set[str]) -> np.ndarray:
    def on_plain_image(transform: Any) -> Any:
        def call(image: Any) -> Any:
            kinds.add("PIL" if isinstance(image, Image.Image) else type(image).__name__)
            return transform(_plain_image(image, colour))

        return call

    dataset = map_transforms(split.adapter.dataset, _without_augmentation, on_plain_image)
    (batch,) = split.adapter.copy_with(dataset=dataset, batch_sampler=[[index] * _COPIES], num_workers=0).batches()
    images: Any = as_images(as_array(split.fields(batch)[0]))
    height, width = images.shape[2:]
    middle = images[:, :, height // 3 : height - height // 3, width // 3 : width - width // 3]
    return np.median(middle.astype(float), axis=(2, 3))


def _without_augmentation(step: Any) -> Any:
    name = type(step).__name__
    known = type(step).__module__.startswith("torchvision.") and name not in _CROPS
    return unchanged if known and any(word in name for word in _AUGMENTING) else step


def _plain_image(like: Any, colour: tuple[int, int, int]) -> Any:
    if isinstance(like, Image.Image):
        return Image.new("RGB", like.size, colour).convert(like.mode)
    pixels = as_array(like).copy()
    if pixels.dtype != np.uint8:
        raise TypeError(f"A probe image is uint8, not {pixels.dtype}.")
    planes: Any = as_images(pixels[None])
    planes[0] = np.resize(colour, len(planes[0]))[:, None, None]
    return torch.from_numpy(pixels) if isinstance(like, torch.Tensor) else pixels
