"""Finding the storage behind a data set. This is done for every pass, so a changed data set is never stale."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Subset, TensorDataset
from torchvision import datasets, get_image_backend
from torchvision.datasets.folder import default_loader, pil_loader

from loaderbench.data.arrays import ArrayDataset, field_value
from loaderbench.data.image_file import open_photo
from loaderbench.data.photos import PhotoDataset
from loaderbench.loading.sources.arrays import ArraySource
from loaderbench.loading.sources.concat import ConcatSource, SubsetSource, checked_rows
from loaderbench.loading.sources.photos import Album, PhotoSource
from loaderbench.loading.sources.source import Field, Source
from loaderbench.loading.sources.tensors import TensorSource
from loaderbench.loading.transforms.form import Form
from loaderbench.loading.transforms.pipeline import Pipeline

MakePipeline = Callable[[Any, Form], Pipeline]


class UnrecognisedError(Exception):
    """The data set has to be read through its own `__getitem__`. The message says why."""


def recognise(dataset: Any, pipeline: MakePipeline) -> Source:
    """The source of a data set that reads its samples exactly as one of the known classes does."""
    kind = next((kind for kind in _READERS if isinstance(dataset, kind)), None)
    name = type(dataset).__name__
    if kind is None:
        raise UnrecognisedError(f"the loader does not know how {name} stores its samples")
    for method in ("__getitem__", "__getitems__"):
        if getattr(type(dataset), method, None) is not getattr(kind, method, None) or method in vars(dataset):
            raise UnrecognisedError(f"{name} has its own {method}")
    return _READERS[kind](dataset, pipeline)


def _array(dataset: Any, pipeline: MakePipeline, fields: list[Field], channels_first: bool = False) -> Source:
    images = dataset.data
    if isinstance(images, torch.Tensor) and images.is_cpu and images.dtype == torch.uint8:
        images = images.numpy()
    if isinstance(images, np.ndarray) and images.dtype == np.uint8 and images.ndim in (3, 4):
        images = np.asarray(images)
        images = images[:, None] if images.ndim == 3 else images if channels_first else images.transpose(0, 3, 1, 2)
        if images.shape[1] in (1, 3, 4) and 0 not in images.shape[1:]:
            form = Form(Image.Image, "uint8", images.shape[1])
            return ArraySource(images, pipeline(dataset.transform, form), fields, dataset.target_transform)
    raise UnrecognisedError(f"{type(dataset).__name__}.data is not an array of uint8 images")


def _ours(dataset: Any, pipeline: MakePipeline) -> Source:
    fields = [Field(values, partial(field_value, values)) for values in (dataset.targets, *dataset.extras)]
    return _array(dataset, pipeline, fields)


def _cifar(dataset: Any, pipeline: MakePipeline) -> Source:
    return _array(dataset, pipeline, [Field(dataset.targets, dataset.targets.__getitem__)])


def _whole_numbers(labels: Any) -> Field:
    return Field(labels, lambda row: None if labels is None else int(labels[row]))


def _mnist(dataset: Any, pipeline: MakePipeline) -> Source:
    return _array(dataset, pipeline, [_whole_numbers(dataset.targets)])


def _qmnist(dataset: Any, pipeline: MakePipeline) -> Source:
    targets = dataset.targets
    label = _whole_numbers(targets[:, 0]) if dataset.compat else Field(targets, targets.__getitem__)
    return _array(dataset, pipeline, [label])


def _svhn_or_stl10(dataset: Any, pipeline: MakePipeline) -> Source:
    return _array(dataset, pipeline, [_whole_numbers(dataset.labels)], channels_first=True)


def _photos(dataset: Any, pipeline: MakePipeline, album: Album, label: Field) -> Source:
    return PhotoSource(
        album, pipeline(dataset.transform, Form(Image.Image, "uint8", 3)), label, dataset.target_transform
    )


def _our_photos(dataset: Any, pipeline: MakePipeline) -> Source:
    targets, album = dataset.targets, Album(len(dataset), dataset.photo, dataset.read_ahead)
    return _photos(dataset, pipeline, album, Field(targets, lambda row: targets[row].item()))


def _image_folder(dataset: Any, pipeline: MakePipeline) -> Source:
    if dataset.loader not in (pil_loader, default_loader) or get_image_backend() != "PIL":
        raise UnrecognisedError(f"{type(dataset).__name__} has its own loader function")
    samples = dataset.samples

    def info(row: int) -> dict[Any, Any]:
        with Image.open(samples[row][0]) as image:
            return image.info

    album = Album(len(samples), lambda row: open_photo(samples[row][0], like_torchvision=True), info=info)
    return _photos(dataset, pipeline, album, Field([target for _, target in samples], lambda row: samples[row][1]))


def _tensors(dataset: Any, pipeline: MakePipeline) -> Source:
    if not all(type(tensor) is torch.Tensor and tensor.layout == torch.strided for tensor in dataset.tensors):
        raise UnrecognisedError("the TensorDataset holds something other than plain, dense tensors")
    return TensorSource(dataset.tensors)


def _subset(dataset: Any, pipeline: MakePipeline) -> Source:
    whole, indices = recognise(dataset.dataset, pipeline), dataset.indices
    indices = np.asarray(indices.cpu() if isinstance(indices, torch.Tensor) else indices)
    if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
        raise UnrecognisedError("the Subset's indices are not whole numbers")
    return SubsetSource(whole, checked_rows(indices.astype(np.int64), whole.size))


def _concat(dataset: Any, pipeline: MakePipeline) -> Source:
    parts = [recognise(part, pipeline) for part in dataset.datasets]
    if np.cumsum([part.size for part in parts]).tolist() != list(dataset.cumulative_sizes):
        raise UnrecognisedError("a part of the ConcatDataset has changed its length")
    if len({part.width for part in parts}) > 1:
        raise UnrecognisedError("the parts of the ConcatDataset have different fields")
    return ConcatSource(parts)


_READERS: dict[type, Callable[[Any, MakePipeline], Source]] = {
    ArrayDataset: _ours,
    PhotoDataset: _our_photos,
    datasets.CIFAR10: _cifar,
    datasets.QMNIST: _qmnist,
    datasets.MNIST: _mnist,
    datasets.SVHN: _svhn_or_stl10,
    datasets.STL10: _svhn_or_stl10,
    datasets.DatasetFolder: _image_folder,
    TensorDataset: _tensors,
    Subset: _subset,
    ConcatDataset: _concat,
}
