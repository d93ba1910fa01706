"""Small jobs for the contenders' tests."""

import numpy as np
import torch
from PIL import Image
from torchvision import transforms

import loaderbench as lb
from loaderbench.contenders.contender import Job

MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)


def normalised(*steps, channels=3):
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN[:channels], STD[:channels])])


def array_job(transform, count=21, channels=3, batch_size=8, **options):
    """Noise, with each image's index as its label."""
    images = np.random.default_rng(0).integers(1, 256, (count, 12, 12, channels), np.uint8)
    return Job(lb.ArrayDataset(images, np.arange(count), transform=transform), batch_size, **options)


def photo_job(folder, transform, **options):
    """Smooth pictures of several sizes, one a class."""
    for label, size in enumerate([(120, 80), (64, 96), (90, 90), (200, 150), (70, 50)]):
        corners = np.random.default_rng(label).integers(0, 256, (2, 2, 3), np.uint8)
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(corners).resize(size, Image.Resampling.BILINEAR).save(folder / str(label) / "a.jpg", quality=95)
    return Job(lb.open_dataset(folder, transform=transform), 2, **options)


def epoch(loader):
    """All the images and labels of one epoch. They are copied, since FFCV writes over its batches."""
    images, labels = zip(*((images.clone(), labels.clone()) for images, labels in loader), strict=True)
    return torch.cat(images), torch.cat(labels)


def by_torchvision(job):
    return torch.stack([job.dataset[index][0] for index in range(len(job.dataset))])
