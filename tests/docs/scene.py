"""The names that the examples of the pages and docstrings may assume. A page's own are in setups/."""

# ruff: noqa: F401
import numpy as np
import torch
from ignite.engine import Engine, Events
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import loaderbench as lb

torch.manual_seed(0)
val_transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.25] * 3)])
transform = v2.Compose([v2.RandomHorizontalFlip(), v2.RandomCrop(32, padding=4), *val_transform.transforms])
dataset = train = lb.open_dataset("cifar10.npz", "train", transform)
val = lb.open_dataset("cifar10.npz", "val", val_transform)
loader = train_loader = lb.TensorizedLoader(train, 64, shuffle=True)
val_loader = lb.TensorizedLoader(val, 64)

device = torch.device("cpu")
epochs = 2
model = nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loss_fn = nn.CrossEntropyLoss()


def step(batch):
    optimizer.zero_grad()
    loss_fn(model(batch[0]), batch[1]).backward()
    optimizer.step()
