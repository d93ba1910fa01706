"""A tiny training run on augmented images."""

from types import SimpleNamespace

import numpy as np
import torch
from ignite.engine import Engine
from torch import nn
from torchvision import transforms

import loaderbench as lb


def images(count=44):
    pixels = np.random.default_rng(0).integers(0, 256, (count, 8, 8, 3), dtype=np.uint8)
    steps = [transforms.RandomHorizontalFlip(), transforms.RandomCrop(8, padding=2), transforms.ToTensor()]
    return lb.ArrayDataset(pixels, np.arange(count) % 3, transform=transforms.Compose(steps))


def new_run(method, loader=None, dropout=0.0, seed=0, **options):
    """Six batches an epoch, the last of them short."""
    torch.manual_seed(seed)
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(dropout), nn.Flatten(), nn.Linear(144, 3)]
    model = nn.Sequential(*layers).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.02, momentum=0.9, weight_decay=0.01)
    loader = lb.TensorizedLoader(images(), 8, shuffle=True, seed=seed) if loader is None else loader
    step = method(model, optimizer, nn.functional.cross_entropy, loader, **options)
    return SimpleNamespace(model=model, optimizer=optimizer, loader=loader, step=step, trainer=Engine(step))


def gradient(model, batch):
    loss = nn.functional.cross_entropy(model(batch[0]), batch[1])
    return torch.cat([part.reshape(-1) for part in torch.autograd.grad(loss, list(model.parameters()))])


def mean_over(vectors, batches):
    sizes = [len(labels) for _, labels in batches]
    return sum(size * vector for size, vector in zip(sizes, vectors, strict=True)) / sum(sizes)
