"""Images held in one array."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from torch.utils.data import Dataset

from loaderbench.data.labels import numbered_classes


class ArrayDataset(Dataset[tuple[Any, ...]]):
    """uint8 images, N x H x W (x C), with their labels and any extra fields.

    The arrays are not copied, so a memory-mapped one stays on disk. A sample is `(image, label, *extras)`, and the
    transform receives a PIL image, as in torchvision.

    Args:
        images: with 1, 3 or 4 channels.
        labels: one for each image.
        *extras: further arrays with one entry for each image.
        transform: called with each PIL image.
        target_transform: called with each label.
        classes: the class names. By default, the labels' numbers as text.

    Example:
        ```python
        images = np.zeros((100, 32, 32, 3), np.uint8)
        dataset = lb.ArrayDataset(images, np.arange(100) % 10, transform=v2.ToImage())
        ```
    """

    def __init__(
        self,
        images: ArrayLike,
        labels: ArrayLike,
        *extras: ArrayLike,
        transform: Callable[[Image.Image], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        classes: Sequence[str] | None = None,
    ) -> None:
        if any(callable(extra) for extra in extras):
            raise TypeError("An extra field is a function. Pass a transform by name: transform=...")
        self.data = np.asanyarray(images)
        self.targets = np.asanyarray(labels)
        self.extras = [np.asanyarray(extra) for extra in extras]
        self.transform = transform
        self.target_transform = target_transform
        self._check()
        self.classes = numbered_classes(self.targets) if classes is None else list(classes)

    def _check(self) -> None:
        shape = self.data.shape
        if self.data.dtype != np.uint8:
            raise TypeError(
                f"images are {self.data.dtype}, not uint8. Scale them to 0..255 and call .astype('uint8'), "
                "or use torch's TensorDataset to keep them as they are."
            )
        if not (len(shape) == 3 or (len(shape) == 4 and shape[3] in (1, 3, 4))):
            raise ValueError(
                f"images have shape {shape}, not N x H x W or N x H x W x C with 1, 3 or 4 channels. "
                "If channels come first, pass images.transpose(0, 2, 3, 1)."
            )
        for name, field in [("labels", self.targets), *(("an extra field", extra) for extra in self.extras)]:
            if field.shape[:1] != shape[:1]:
                raise ValueError(f"There are {shape[0]} images, but {name} has shape {field.shape}. Give one an image.")

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        pixels = self.data[index]
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
        target, *extras = (field_value(field, index) for field in (self.targets, *self.extras))
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
            *extras,
        )


def field_value(field: np.ndarray, index: int) -> Any:
    """One sample's entry. Whole numbers become Python's, so that labels of any width collate to int64."""
    value = field[index]
    if isinstance(value, np.ndarray):
        return np.array(value)
    return value.item() if isinstance(value, np.integer | np.str_) else value
